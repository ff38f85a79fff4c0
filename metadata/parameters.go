package metadata

import (
	"maps"
	"slices"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/coder/terraform-provider-coder/v2/provider"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

func (c *converter) parameters() []*proto.RichParameter {
	var parameters []*proto.RichParameter
	taken := names{}
	for _, in := range c.listed("coder_parameter") {
		parameter := c.parameter(in)
		if first := taken.take(parameter.Name, in); first != nil {
			c.errorf(in, "name", "Duplicate parameter name",
				"%s is also named %q. Give each parameter its own name.", first.Address, parameter.Name)
		}
		parameters = append(parameters, parameter)
	}
	return parameters
}

func (c *converter) parameter(in *eval.Instance) *proto.RichParameter {
	block := read(in)
	form, err := proto.FormType(provider.ParameterFormType(block.text("form_type")))
	if err != nil {
		c.errorf(in, "form_type", "Unsupported form type", "This version of Coder cannot show %q. Choose another.", block.text("form_type"))
	}
	parameter := &proto.RichParameter{
		Name:         block.text("name"),
		DisplayName:  block.text("display_name"),
		Description:  block.text("description"),
		Icon:         block.text("icon"),
		Order:        block.int32("order"),
		Type:         block.text("type"),
		FormType:     form,
		DefaultValue: block.text("default"),
		Required:     !block.flag("optional"),
		Mutable:      block.flag("mutable"),
		Ephemeral:    block.flag("ephemeral"),
	}
	for _, option := range block.blocks("option") {
		parameter.Options = append(parameter.Options, &proto.RichParameterOption{
			Name: option.text("name"), Value: option.text("value"), Description: option.text("description"), Icon: option.text("icon"),
		})
	}
	for _, rule := range block.blocks("validation") {
		bound := func(name string) *int32 {
			if !rule.has(name) || rule.flag(name+"_disabled") {
				return nil
			}
			return new(rule.int32(name))
		}
		parameter.ValidationMin, parameter.ValidationMax = bound("min"), bound("max")
		parameter.ValidationMonotonic = rule.text("monotonic")
		parameter.ValidationRegex = rule.text("regex")
		parameter.ValidationError = rule.text("error")
	}
	return parameter
}

func (c *converter) presets() []*proto.Preset {
	var presets []*proto.Preset
	var byDefault *eval.Instance
	taken := names{}
	for _, in := range c.listed("coder_workspace_preset") {
		block := read(in)
		preset := &proto.Preset{
			Name:        block.text("name"),
			Description: block.text("description"),
			Icon:        block.text("icon"),
			Default:     block.flag("default"),
			Prebuild:    prebuild(block),
		}
		values := block.textMap("parameters")
		for _, name := range slices.Sorted(maps.Keys(values)) {
			preset.Parameters = append(preset.Parameters, &proto.PresetParameter{Name: name, Value: values[name]})
		}
		c.checkPresetParameters(in, preset)
		if first := taken.take(preset.Name, in); first != nil {
			c.errorf(in, "name", "Duplicate preset name", "%s is also named %q. Give each preset its own name.", first.Address, preset.Name)
		}
		if preset.Default && byDefault != nil {
			c.errorf(in, "default", "Several default presets", "%s is the default already. Remove default from one of them.", byDefault.Address)
		} else if preset.Default {
			byDefault = in
		}
		presets = append(presets, preset)
	}
	return presets
}

// checkPresetParameters only warns, since a preset's values may bring about a parameter that the defaults leave out.
// Coder refuses such a preset at the push if it has prebuilds.
func (c *converter) checkPresetParameters(in *eval.Instance, preset *proto.Preset) {
	if !c.options.Preview {
		return
	}
	var known []string
	for _, parameter := range c.byType["coder_parameter"] {
		known = append(known, read(parameter).text("name"))
	}
	for _, given := range preset.GetParameters() {
		if !slices.Contains(known, given.GetName()) {
			c.warnf(in, "parameters", "Unknown parameter in a preset",
				"The template has no parameter %q, so Coder ignores that value, or refuses the push if the preset has prebuilds. Use one of %q.", given.GetName(), known)
		}
	}
}

func prebuild(preset object) *proto.Prebuild {
	prebuild := &proto.Prebuild{}
	for _, block := range preset.blocks("prebuilds") {
		prebuild.Instances = block.int32("instances")
		for _, policy := range block.blocks("expiration_policy") {
			prebuild.ExpirationPolicy = &proto.ExpirationPolicy{Ttl: policy.int32("ttl")}
		}
		for _, scheduling := range block.blocks("scheduling") {
			prebuild.Scheduling = &proto.Scheduling{Timezone: scheduling.text("timezone")}
			for _, schedule := range scheduling.blocks("schedule") {
				prebuild.Scheduling.Schedule = append(prebuild.Scheduling.Schedule,
					&proto.Schedule{Cron: schedule.text("cron"), Instances: schedule.int32("instances")})
			}
		}
	}
	return prebuild
}

// externalAuth lists each provider once. Of several blocks the last decides.
func (c *converter) externalAuth() []*proto.ExternalAuthProviderResource {
	optional := map[string]bool{}
	for _, in := range c.byType["coder_external_auth"] {
		block := read(in)
		if !block.has("id") {
			c.errorf(in, "id", "Unknown external auth provider", "Coder needs this id at import. Use a value that does not come from a resource.")
		}
		optional[block.text("id")] = block.flag("optional")
	}
	var providers []*proto.ExternalAuthProviderResource
	for _, id := range slices.Sorted(maps.Keys(optional)) {
		providers = append(providers, &proto.ExternalAuthProviderResource{Id: id, Optional: optional[id]})
	}
	return providers
}
