package coder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdkcty "github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/terraform"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// sdkUnknown is how the provider's SDK spells an unknown value in a raw
// configuration. It keeps the constant in an internal package.
const sdkUnknown = "74D93920-ED26-11E3-AC10-0800200C9A66"

// validate runs the provider's checks on a block as it was written.
func (k *kind) validate(ctx context.Context, req *eval.Request) (warnings []string, err error) {
	// The provider asserts types freely, as it may in a process of its own.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the checks of Coder's provider cannot read this block; look for an empty nested block: %v", cause)
		}
	}()
	raw, _ := rawValue(req.Config).(map[string]any)
	config := &terraform.ResourceConfig{Raw: raw, Config: raw}
	warnings, err = split(k.resource.Validate(config))
	if err != nil || !k.hook && k.resource.CustomizeDiff == nil {
		return warnings, err
	}

	fields := schema.InternalMap(k.resource.Schema)
	diff, err := fields.Diff(ctx, nil, config, k.resource.CustomizeDiff, nil, false)
	if err != nil || !k.hook || !knownForHook(req.Config) {
		return warnings, err
	}
	data, err := fields.Data(nil, diff)
	if err != nil {
		return nil, err
	}
	if k.mode == eval.Data {
		more, err := split(k.resource.ReadContext(ctx, data, nil))
		return append(warnings, more...), err
	}
	more, err := split(k.resource.CreateContext(ctx, data, nil))
	if err != nil && req.Preview {
		// Terraform imports such a template, since it makes these checks at apply.
		return append(warnings, "A build will fail: "+err.Error()), nil
	}
	return append(warnings, more...), err
}

// knownForHook reports whether a hook, which reads unknown as empty, can check
// the block. None reads the agent's id.
func knownForHook(config cty.Value) bool {
	for name, value := range config.AsValueMap() {
		if name != "agent_id" && !value.IsWhollyKnown() {
			return false
		}
	}
	return true
}

// rawValue converts a value into the SDK's raw configuration, which leaves out
// what is not set.
func rawValue(value cty.Value) any {
	switch ty := value.Type(); {
	case !value.IsKnown():
		return sdkUnknown
	case value.IsNull():
		return nil
	case ty == cty.String:
		return value.AsString()
	case ty == cty.Bool:
		return value.True()
	case ty == cty.Number:
		number := value.AsBigFloat()
		if whole, accuracy := number.Int64(); accuracy == 0 {
			return int(whole)
		}
		fraction, _ := number.Float64()
		return fraction
	case ty.IsObjectType() || ty.IsMapType():
		fields := map[string]any{}
		for name, field := range value.AsValueMap() {
			if !field.IsNull() && !noBlocks(field) {
				fields[name] = rawValue(field)
			}
		}
		return fields
	default:
		elements := []any{}
		for _, element := range value.AsValueSlice() {
			elements = append(elements, rawValue(element))
		}
		return elements
	}
}

func noBlocks(value cty.Value) bool {
	ty := value.Type()
	return ty.IsCollectionType() && ty.ElementType().IsObjectType() && value.IsKnown() && value.LengthInt() == 0
}

// split turns the SDK's diagnostics, which come in no fixed order, into sorted
// warnings and errors.
func split(diags diag.Diagnostics) ([]string, error) {
	slices.SortStableFunc(diags, func(a, b diag.Diagnostic) int { return strings.Compare(message(a), message(b)) })
	var warnings []string
	var errs []error
	for _, d := range diags {
		if d.Severity == diag.Warning {
			warnings = append(warnings, message(d))
			continue
		}
		errs = append(errs, convertPath(d.AttributePath).NewError(errors.New(message(d))))
	}
	return slices.Compact(warnings), errors.Join(errs...)
}

func message(d diag.Diagnostic) string {
	if d.Detail == "" {
		return d.Summary
	}
	return strings.TrimSuffix(d.Summary, ".") + ": " + d.Detail
}

func convertPath(path sdkcty.Path) cty.Path {
	var out cty.Path
	for _, step := range path {
		switch step := step.(type) {
		case sdkcty.GetAttrStep:
			out = out.GetAttr(step.Name)
		case sdkcty.IndexStep:
			if step.Key.Type() != sdkcty.Number {
				return out
			}
			out = out.Index(cty.NumberVal(step.Key.AsBigFloat()))
		}
	}
	return out
}
