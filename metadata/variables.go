package metadata

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// TemplateVariables describes the root module's variables, in the order
// written. As with Terraform, Coder takes a default of null for none.
func TemplateVariables(variables []eval.Variable) ([]*proto.TemplateVariable, error) {
	var described []*proto.TemplateVariable
	for _, v := range slices.SortedFunc(slices.Values(variables), func(a, b eval.Variable) int {
		return cmp.Or(cmp.Compare(a.Range.Filename, b.Range.Filename), cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte))
	}) {
		variable := &proto.TemplateVariable{Name: v.Name, Description: v.Description, Type: v.Type, Sensitive: v.Sensitive}
		switch value, _ := v.WrittenDefault.UnmarkDeep(); {
		case value.IsNull():
			variable.Required = true
		case value.Type() == cty.String:
			variable.DefaultValue = value.AsString()
		default:
			encoded, err := ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
			if err != nil {
				return nil, fmt.Errorf("%s: encode the default of var.%s: %w", v.Range, v.Name, err)
			}
			variable.DefaultValue = string(encoded)
		}
		described = append(described, variable)
	}
	return described, nil
}
