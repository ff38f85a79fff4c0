package funcs

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

func errNotOne() error {
	return function.NewArgErrorf(0, "a list, set or tuple with no more than one element is required")
}

func oneType(args []cty.Value) (cty.Type, error) {
	switch ty := args[0].Type(); {
	case ty.IsListType() || ty.IsSetType():
		return ty.ElementType(), nil
	case ty.IsTupleType() && ty.Length() == 0:
		return cty.DynamicPseudoType, nil
	case ty.IsTupleType() && ty.Length() == 1:
		return ty.TupleElementType(0), nil
	}
	return cty.NilType, errNotOne()
}

func one(args []cty.Value, ty cty.Type) (cty.Value, error) {
	switch {
	case !args[0].Length().IsKnown():
		return cty.UnknownVal(ty), nil
	case args[0].LengthInt() == 0:
		return cty.NullVal(ty), nil
	case args[0].LengthInt() == 1:
		return args[0].AsValueSlice()[0], nil
	}
	return cty.NilVal, errNotOne()
}

func sum(args []cty.Value) (cty.Value, error) {
	if !isSequence(args[0].Type()) || args[0].LengthInt() == 0 {
		return cty.NilVal, function.NewArgErrorf(0, "a list, set or tuple of at least one number is required")
	}
	if !args[0].IsWhollyKnown() {
		return cty.UnknownVal(cty.Number), nil
	}
	total := cty.Zero
	for _, element := range args[0].Elements() {
		number, err := convert.Convert(element, cty.Number)
		if err != nil || number.IsNull() {
			return cty.NilVal, function.NewArgErrorf(0, "every element must be a number")
		}
		total = total.Add(number)
	}
	return total, nil
}

func transpose(args []cty.Value) (cty.Value, error) {
	if !args[0].IsWhollyKnown() {
		return cty.UnknownVal(args[0].Type()), nil
	}
	keys := map[string][]cty.Value{}
	for key, list := range args[0].Elements() {
		if list.IsNull() || slices.ContainsFunc(list.AsValueSlice(), cty.Value.IsNull) {
			return cty.NilVal, function.NewArgErrorf(0, "no list and no element may be null")
		}
		for _, element := range list.Elements() {
			keys[element.AsString()] = append(keys[element.AsString()], key)
		}
	}
	if len(keys) == 0 {
		return cty.MapValEmpty(cty.List(cty.String)), nil
	}
	result := make(map[string]cty.Value, len(keys))
	for element, list := range keys {
		result[element] = cty.ListVal(list)
	}
	return cty.MapVal(result), nil
}
