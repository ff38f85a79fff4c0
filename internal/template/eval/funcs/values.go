package funcs

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// marks lists the functions that look at a value's marks or errors, and not at
// its content.
func (l *library) marks() table {
	ofValue := func(impl func(cty.Value) cty.Value) function.Function {
		return define(params{open("value", cty.DynamicPseudoType)}, cty.DynamicPseudoType,
			func(args []cty.Value) (cty.Value, error) { return impl(args[0]), nil })
	}
	return table{
		"sensitive": ofValue(func(value cty.Value) cty.Value { return value.Mark(l.Sensitive) }),
		"nonsensitive": ofValue(func(value cty.Value) cty.Value {
			value, marks := value.Unmark()
			delete(marks, l.Sensitive)
			return value.WithMarks(marks)
		}),
		"issensitive": ofValue(func(value cty.Value) cty.Value {
			if !value.IsKnown() && !value.HasMark(l.Sensitive) {
				return cty.UnknownVal(cty.Bool)
			}
			return cty.BoolVal(value.HasMark(l.Sensitive))
		}),
		"ephemeralasnull": ofValue(func(value cty.Value) cty.Value {
			value, _ = cty.Transform(value, func(_ cty.Path, part cty.Value) (cty.Value, error) { // The function returns no error.
				if part.HasMark(l.Ephemeral) {
					return cty.NullVal(part.Type()), nil
				}
				return part, nil
			})
			return value
		}),
		"convert": define(params{open("value", cty.DynamicPseudoType), {Name: "type", Type: syntax.TypeArgument}}, cty.DynamicPseudoType,
			func(args []cty.Value) (cty.Value, error) { return syntax.Convert(l.Meter, args[0], args[1]) }),
		"can": tryfunc.CanFunc,
		"try": function.New(&function.Spec{
			VarParam: &function.Parameter{Name: "expressions", Type: customdecode.ExpressionClosureType},
			Type:     function.StaticReturnType(cty.DynamicPseudoType),
			Impl:     try,
		}),
	}
}

// try evaluates each argument once. HCL's own does so twice, which takes
// exponential time where calls are nested.
func try(args []cty.Value, _ cty.Type) (cty.Value, error) {
	if len(args) == 0 {
		return cty.NilVal, errors.New("at least one argument is required")
	}
	var failures hcl.Diagnostics
	for _, arg := range args {
		value, diags := customdecode.ExpressionClosureFromVal(arg).Value()
		switch {
		case diags.HasErrors():
			failures = append(failures, diags[0])
		case !value.IsWhollyKnown():
			return cty.DynamicVal.WithSameMarks(value), nil
		default:
			return value, nil
		}
	}
	return cty.NilVal, syntax.Safe(fmt.Errorf("no expression succeeded: %s", describe(failures)))
}

// describe puts diagnostics into the error of a function.
func describe(diags hcl.Diagnostics) string {
	const most = 5
	var lines []string
	for _, diag := range diags[:min(len(diags), most)] {
		lines = append(lines, strings.TrimSuffix(diag.Error(), "."))
	}
	return strings.Join(lines, "; ")
}

// conversion makes tostring and its kin, which leave each mark where it is.
func conversion(want cty.Type) function.Function {
	return define(params{open("v", cty.DynamicPseudoType)}, cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
		value, err := convert.Convert(args[0], want)
		if err == nil {
			return value, nil
		}
		given := args[0].Type().FriendlyName()
		if args[0].Type() == cty.String && args[0].IsKnown() && !args[0].IsNull() && !args[0].IsMarked() {
			given = strconv.Quote(args[0].AsString())
		}
		return cty.NilVal, function.NewArgErrorf(0, "cannot convert %s to %s", given, want.FriendlyNameForConstraint())
	})
}
