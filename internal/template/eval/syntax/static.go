package syntax

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// Traversal reads a plain reference. It may stand in quotes, as it did before
// Terraform 0.12.
func Traversal(source hcl.Expression) (hcl.Traversal, hcl.Diagnostics) {
	if quoted, ok := source.(*hclsyntax.TemplateExpr); ok && quoted.IsStringLiteral() {
		text, _ := quoted.Value(nil)
		return hclsyntax.ParseTraversalAbs([]byte(text.AsString()), quoted.SrcRange.Filename, quoted.Parts[0].Range().Start)
	}
	return hcl.AbsTraversalForExpr(source)
}

// TypeConstraint reads the type of a variable.
func TypeConstraint(source hcl.Expression, meter *budget.Meter) (cty.Type, *typeexpr.Defaults, hcl.Diagnostics) {
	native, ok := source.(hclsyntax.Expression)
	if !ok {
		text, diags := source.Value(nil)
		if diags.HasErrors() || text.Type() != cty.String {
			return cty.DynamicPseudoType, nil, Errorf(source.Range(), "Invalid type specification", "In JSON, a type is written as a string.")
		}
		if native, diags = ParseExpression([]byte(text.AsString()), source.Range()); diags.HasErrors() {
			return cty.DynamicPseudoType, nil, diags
		}
	}
	switch hcl.ExprAsKeyword(native) {
	case "list":
		return cty.List(cty.DynamicPseudoType), nil, nil
	case "map":
		return cty.Map(cty.DynamicPseudoType), nil, nil
	}
	// typeexpr would evaluate the defaults of optional attributes with no meter.
	diags := hclsyntax.VisitAll(native, func(node hclsyntax.Node) hcl.Diagnostics {
		optional, ok := node.(*hclsyntax.FunctionCallExpr)
		if !ok || optional.Name != "optional" || len(optional.Args) < 2 {
			return nil
		}
		value, diags := Constant(optional.Args[1], meter)
		optional.Args[1] = &hclsyntax.LiteralValueExpr{Val: value, SrcRange: optional.Args[1].Range()}
		return diags
	})
	if diags.HasErrors() {
		return cty.DynamicPseudoType, nil, diags
	}
	return typeexpr.TypeConstraintWithDefaults(native)
}
