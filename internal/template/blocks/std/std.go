// Package std provides the block types of Terraform's utility providers that
// Coder's templates rely on: terraform_data, null_resource, http and random_*.
package std

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// Types returns the standard block types.
func Types() eval.Types {
	return eval.Types{
		{Mode: eval.Managed, Name: "terraform_data"}:  terraformData(),
		{Mode: eval.Managed, Name: "null_resource"}:   nullResource(),
		{Mode: eval.Managed, Name: "random_id"}:       randomID(),
		{Mode: eval.Managed, Name: "random_password"}: randomPassword(),
		{Mode: eval.Managed, Name: "random_string"}:   randomString(),
		{Mode: eval.Managed, Name: "random_uuid"}:     randomUUID(),
		{Mode: eval.Data, Name: "http"}:               httpSource{httpSchema()},
	}
}

type attributes = map[string]*eval.Attribute

func required(ty cty.Type) *eval.Attribute { return &eval.Attribute{Type: ty, Required: true} }
func optional(ty cty.Type) *eval.Attribute { return &eval.Attribute{Type: ty, Optional: true} }
func result(ty cty.Type) *eval.Attribute   { return &eval.Attribute{Type: ty, Computed: true} }

func defaulted(value cty.Value) *eval.Attribute {
	return &eval.Attribute{Type: value.Type(), Optional: true, Default: value}
}

// unknownResults makes unknown the attributes that only the block type can set.
func unknownResults(schema *eval.Schema, attrs map[string]cty.Value) {
	for name, attr := range schema.Attributes {
		if !attr.Required && !attr.Optional {
			attrs[name] = cty.UnknownVal(attr.Type)
		}
	}
}

// whole reads a known, non-null argument that must be a whole number in a range.
func whole(path cty.Path, value cty.Value, low, high int) (int, error) {
	n, accuracy := value.AsBigFloat().Int64()
	if accuracy != 0 || n < int64(low) || n > int64(high) {
		return 0, path.NewErrorf("must be a whole number from %d to %d", low, high)
	}
	return int(n), nil
}

func isSet(value cty.Value) bool { return value.IsKnown() && !value.IsNull() }
