package coder

import (
	"errors"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/coder/terraform-provider-coder/v2/provider"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// Unknown says which parameters are unknown if the job gives them no value.
type Unknown int

// With NoParameters, one without a default is empty, as under Terraform. OpenParameters are those without a default.
const (
	NoParameters Unknown = iota
	OpenParameters
	AllParameters
)

// LeaveUnknown changes the result of [Types].
func LeaveUnknown(types eval.Types, which Unknown) {
	if parameter, ok := types[eval.TypeName{Mode: eval.Data, Name: "coder_parameter"}].(*block); ok {
		parameter.job.unknown = which
	}
}

func (j job) parameter(in *instance) error {
	param := provider.Parameter{
		Name:     eval.Text(in.attrs["name"]),
		Type:     eval.Text(in.attrs["type"]),
		FormType: provider.ParameterFormType(eval.Text(in.attrs["form_type"])),
	}
	if value := in.attrs["default"]; !value.IsNull() {
		param.Default = new(value.AsString())
	}
	if in.attrs["ephemeral"].True() {
		switch at := cty.GetAttrPath("ephemeral"); {
		case in.attrs["mutable"].False():
			return at.NewError(errors.New("an ephemeral parameter must be mutable; set mutable = true"))
		case param.Default == nil:
			return at.NewError(errors.New("an ephemeral parameter needs a default to return to"))
		}
	}
	for _, option := range nested(in.attrs["option"]) {
		param.Option = append(param.Option, provider.Option{
			Name:  eval.Text(option.GetAttr("name")),
			Value: eval.Text(option.GetAttr("value")),
		})
	}
	// Only the block as written tells a bound of 0 from none.
	for _, written := range nested(in.Config.GetAttr("validation")) {
		rule := provider.Validation{
			Monotonic: eval.Text(written.GetAttr("monotonic")),
			Regex:     eval.Text(written.GetAttr("regex")),
			Error:     eval.Text(written.GetAttr("error")),
		}
		rule.Min, rule.MinDisabled = bound(written.GetAttr("min"))
		rule.Max, rule.MaxDisabled = bound(written.GetAttr("max"))
		param.Validation = append(param.Validation, rule)
		in.attrs["validation"] = mapBlocks(in.attrs["validation"], func(stored cty.Value) map[string]cty.Value {
			attrs := stored.AsValueMap()
			attrs["min_disabled"] = cty.BoolVal(rule.MinDisabled)
			attrs["max_disabled"] = cty.BoolVal(rule.MaxDisabled)
			return attrs
		})
	}

	given := parameterValue(j.req.GetRichParameterValues(), param.Name)
	value, diags := param.ValidateInput(given, parameterValue(j.req.GetPreviousParameterValues(), param.Name))
	if _, err := split(diags); err != nil {
		return err
	}
	if in.attrs["value"] = cty.StringVal(value); given == nil && (j.unknown == AllParameters || j.unknown == OpenParameters && param.Default == nil) {
		in.attrs["value"] = cty.UnknownVal(cty.String)
	}
	in.attrs["form_type"] = cty.StringVal(string(param.FormType))
	in.attrs["optional"] = cty.BoolVal(param.Default != nil)
	in.nullIfEmpty("option")
	return nil
}

// nullIfEmpty does what the provider's data sources do with a block that is not written.
func (in *instance) nullIfEmpty(block string) {
	if value := in.attrs[block]; len(nested(value)) == 0 {
		in.attrs[block] = cty.NullVal(value.Type())
	}
}

func nested(blocks cty.Value) []cty.Value {
	if blocks.IsNull() {
		return nil
	}
	return blocks.AsValueSlice()
}

func bound(value cty.Value) (limit int, disabled bool) {
	if value.IsNull() {
		return 0, true
	}
	whole, _ := value.AsBigFloat().Int64()
	return int(whole), false
}

// parameterValue also finds a value by its variable in Terraform's environment,
// a hash from which the drop-in cannot recover the name.
func parameterValue(values []*proto.RichParameterValue, name string) *string {
	var found *string
	variable := provider.ParameterEnvironmentVariable(name)
	for _, value := range values {
		if value.GetName() == name || value.GetName() == variable {
			found = &value.Value
		}
	}
	return found
}
