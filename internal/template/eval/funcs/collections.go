package funcs

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

func collections() table {
	anything, anyList := cty.DynamicPseudoType, cty.List(cty.DynamicPseudoType)
	lists := cty.Map(cty.List(cty.String))
	fallback := open("default", anything)
	return table{
		"alltrue": quantifier(false),
		"anytrue": quantifier(true),
		"coalesce": function.New(&function.Spec{
			VarParam:     &function.Parameter{Name: "vals", Type: anything, AllowNull: true, AllowUnknown: true, AllowDynamicType: true},
			Type:         commonType,
			RefineResult: (*cty.RefinementBuilder).NotNull,
			Impl:         coalesce,
		}),
		// cty v1.18 answers "unknown" when asked for a null of no type.
		"contains": define(params{{Name: "list", Type: anything}, {Name: "value", Type: anything, AllowNull: true, AllowDynamicType: true}},
			cty.Bool, contains),
		"distinct": function.New(&function.Spec{
			Params:       params{{Name: "list", Type: anyList}},
			Type:         firstType,
			RefineResult: (*cty.RefinementBuilder).NotNull,
			Impl:         distinct,
		}),
		"index": define(params{{Name: "list", Type: anything}, {Name: "value", Type: anything}}, cty.Number, index),
		"length": define(params{{Name: "value", Type: anything, AllowUnknown: true, AllowDynamicType: true, AllowMarked: true}},
			cty.Number, length),
		"lookup": function.New(&function.Spec{
			Params: params{
				{Name: "inputMap", Type: anything, AllowMarked: true, AllowUnknown: true},
				{Name: "key", Type: cty.String, AllowMarked: true, AllowUnknown: true},
			},
			VarParam: &fallback,
			Type:     lookupType,
			Impl:     lookup,
		}),
		"matchkeys": function.New(&function.Spec{
			Params: params{{Name: "values", Type: anyList}, {Name: "keys", Type: anyList}, {Name: "searchset", Type: anyList}},
			Type:   firstType,
			Impl:   matchKeys,
		}),
		"one":       function.New(&function.Spec{Params: params{{Name: "list", Type: anything}}, Type: oneType, Impl: one}),
		"sum":       define(params{{Name: "list", Type: anything}}, cty.Number, sum),
		"transpose": define(params{{Name: "values", Type: lists}}, lists, transpose),
	}
}

func firstType(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil }

func isSequence(ty cty.Type) bool { return ty.IsListType() || ty.IsSetType() || ty.IsTupleType() }

// ListOf is [cty.ListVal] for a list that may be empty.
func ListOf(element cty.Type, values []cty.Value) cty.Value {
	if len(values) == 0 {
		return cty.ListValEmpty(element)
	}
	return cty.ListVal(values)
}

// quantifier makes a function whose result one element equal to decisive settles.
func quantifier(decisive bool) function.Function {
	return define(params{{Name: "list", Type: cty.List(cty.Bool)}}, cty.Bool, func(args []cty.Value) (cty.Value, error) {
		result := cty.BoolVal(!decisive)
		for _, element := range args[0].Elements() {
			switch {
			case !element.IsKnown() && !decisive:
				return cty.UnknownVal(cty.Bool), nil
			case !element.IsKnown():
				result = cty.UnknownVal(cty.Bool)
			case (!element.IsNull() && element.True()) == decisive:
				return cty.BoolVal(decisive), nil
			}
		}
		return result, nil
	})
}

func commonType(args []cty.Value) (cty.Type, error) {
	types := make([]cty.Type, len(args))
	for i, arg := range args {
		types[i] = arg.Type()
	}
	if common, _ := convert.UnifyUnsafe(types); common != cty.NilType {
		return common, nil
	}
	return cty.NilType, errors.New("all arguments must have the same type")
}

func coalesce(args []cty.Value, ty cty.Type) (cty.Value, error) {
	for _, arg := range args {
		value, err := convert.Convert(arg, ty)
		switch {
		case err != nil:
			return cty.NilVal, err
		case !value.IsKnown():
			return cty.UnknownVal(ty), nil
		case !value.IsNull() && !value.RawEquals(cty.StringVal("")):
			return value, nil
		}
	}
	return cty.NilVal, errors.New("every argument is null or an empty string")
}

func contains(args []cty.Value) (cty.Value, error) {
	if args[1].IsNull() {
		return stdlib.Contains(args[0], cty.NullVal(cty.String))
	}
	return stdlib.Contains(args[0], args[1])
}

// distinct uses a set, where cty's own compares every pair.
func distinct(args []cty.Value, ty cty.Type) (cty.Value, error) {
	if !args[0].IsWhollyKnown() {
		return cty.UnknownVal(ty), nil
	}
	seen := cty.NewValueSet(ty.ElementType())
	var kept []cty.Value
	for _, element := range args[0].Elements() {
		if !seen.Has(element) {
			seen.Add(element)
			kept = append(kept, element)
		}
	}
	return ListOf(ty.ElementType(), kept), nil
}

func index(args []cty.Value) (cty.Value, error) {
	if ty := args[0].Type(); !ty.IsListType() && !ty.IsTupleType() {
		return cty.NilVal, function.NewArgErrorf(0, "a list or tuple is required")
	}
	for position, element := range args[0].Elements() {
		equal := element.Equals(args[1])
		if !equal.IsKnown() {
			return cty.UnknownVal(cty.Number), nil
		}
		if equal.True() {
			return position, nil
		}
	}
	return cty.NilVal, errors.New("the list does not hold that value")
}

func length(args []cty.Value) (cty.Value, error) {
	value, marks := args[0].Unmark()
	switch ty := value.Type(); {
	case ty == cty.DynamicPseudoType:
		return cty.UnknownVal(cty.Number).WithMarks(marks), nil
	case ty == cty.String:
		return stdlib.Strlen(args[0])
	case ty.IsObjectType():
		return cty.NumberIntVal(int64(len(ty.AttributeTypes()))).WithMarks(marks), nil
	case ty.IsTupleType() || ty.IsCollectionType():
		return value.Length().WithMarks(marks), nil
	}
	return cty.NilVal, function.NewArgErrorf(0, "a string, a collection or an object is required")
}

func lookupType(args []cty.Value) (cty.Type, error) {
	key, _ := args[1].Unmark()
	switch ty := args[0].Type(); {
	case len(args) > 3:
		return cty.NilType, fmt.Errorf("it takes two or three arguments, not %d", len(args))
	case ty.IsMapType():
		if len(args) == 3 {
			if _, err := convert.Convert(args[2], ty.ElementType()); err != nil {
				return cty.NilType, function.NewArgErrorf(2, "the default must have the type of the map's elements")
			}
		}
		return ty.ElementType(), nil
	case !ty.IsObjectType():
		return cty.NilType, function.NewArgErrorf(0, "a map or an object is required")
	case !key.IsKnown():
		return cty.DynamicPseudoType, nil
	case ty.HasAttribute(key.AsString()):
		return ty.AttributeType(key.AsString()), nil
	case len(args) == 3:
		return args[2].Type(), nil
	}
	return cty.NilType, fmt.Errorf("the object has no attribute %q", key.AsString())
}

func lookup(args []cty.Value, ty cty.Type) (cty.Value, error) {
	from, fromMarks := args[0].Unmark()
	key, keyMarks := args[1].Unmark()
	var value cty.Value
	var err error
	switch {
	case !from.IsWhollyKnown() || !key.IsKnown():
		value = cty.UnknownVal(ty)
	case from.Type().IsObjectType() && from.Type().HasAttribute(key.AsString()):
		value = from.GetAttr(key.AsString())
	case from.Type().IsMapType() && from.HasIndex(key).True():
		value = from.Index(key)
	case len(args) == 3:
		value, err = convert.Convert(args[2], ty)
	default:
		err = fmt.Errorf("the map has no key %q", key.AsString())
	}
	if err != nil {
		return cty.NilVal, err
	}
	return value.WithMarks(fromMarks, keyMarks), nil
}

func matchKeys(args []cty.Value, ty cty.Type) (cty.Value, error) {
	common, err := commonType(args[1:])
	if err != nil {
		return cty.NilVal, errors.New("keys and searchset must have the same type")
	}
	keys, keysErr := convert.Convert(args[1], common)
	search, searchErr := convert.Convert(args[2], common)
	switch {
	case keysErr != nil || searchErr != nil:
		return cty.NilVal, errors.Join(keysErr, searchErr)
	case args[0].LengthInt() != keys.LengthInt():
		return cty.NilVal, errors.New("values and keys must have the same length")
	case slices.ContainsFunc(args, func(arg cty.Value) bool { return !arg.IsWhollyKnown() }):
		return cty.UnknownVal(ty), nil
	}
	wanted := cty.NewValueSet(common.ElementType())
	for _, key := range search.Elements() {
		wanted.Add(key)
	}
	var kept []cty.Value
	for position, key := range keys.Elements() {
		if wanted.Has(key) {
			kept = append(kept, args[0].Index(position))
		}
	}
	return ListOf(ty.ElementType(), kept), nil
}
