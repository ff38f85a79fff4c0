package syntax

import (
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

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
	var diags hcl.Diagnostics
	if native = withDefaultsEvaluated(native, meter, &diags); diags.HasErrors() {
		return cty.DynamicPseudoType, nil, diags
	}
	return typeexpr.TypeConstraintWithDefaults(native)
}

// withDefaultsEvaluated returns a copy of a type in which the defaults of optional attributes are literals.
// typeexpr would evaluate them with no meter.
func withDefaultsEvaluated(source hclsyntax.Expression, meter *budget.Meter, diags *hcl.Diagnostics) hclsyntax.Expression {
	switch e := source.(type) {
	case *hclsyntax.FunctionCallExpr:
		out := *e
		out.Args = slices.Clone(e.Args)
		for i, arg := range e.Args {
			if e.Name != "optional" || i == 0 {
				out.Args[i] = withDefaultsEvaluated(arg, meter, diags)
				continue
			}
			value, more := Constant(arg, meter)
			out.Args[i], *diags = &hclsyntax.LiteralValueExpr{Val: value, SrcRange: arg.Range()}, append(*diags, more...)
		}
		return &out
	case *hclsyntax.ObjectConsExpr:
		out := *e
		out.Items = slices.Clone(e.Items)
		for i, item := range e.Items {
			out.Items[i].ValueExpr = withDefaultsEvaluated(item.ValueExpr, meter, diags)
		}
		return &out
	case *hclsyntax.TupleConsExpr:
		out := *e
		out.Exprs = slices.Clone(e.Exprs)
		for i, element := range e.Exprs {
			out.Exprs[i] = withDefaultsEvaluated(element, meter, diags)
		}
		return &out
	}
	return source
}

// TypeArgument is the type of the second argument of the function convert, which is written as a variable's type is.
var TypeArgument = cty.Capsule("type", reflect.TypeFor[hclsyntax.Expression]())

func typeArgument(source hclsyntax.Expression) hclsyntax.Expression {
	return &hclsyntax.LiteralValueExpr{Val: cty.CapsuleVal(TypeArgument, &source), SrcRange: source.Range()}
}

// Convert converts a value to a [TypeArgument].
func Convert(meter *budget.Meter, value, to cty.Value) (cty.Value, error) {
	want, defaults, diags := TypeConstraint(*to.EncapsulatedValue().(*hclsyntax.Expression), meter)
	if diags.HasErrors() {
		return cty.NilVal, Safe(function.NewArgErrorf(1, "%s", strings.TrimSuffix(diags[0].Detail, ".")))
	}
	if defaults != nil && !value.IsNull() {
		value = defaults.Apply(value)
		meter.Measure(value)
	}
	meter.Must(budget.CheckNumbers(value, want))
	return convert.Convert(value, want)
}
