package budget

import (
	"maps"
	"math/big"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// What values cost besides their text, near to what cty allocates for them.
const (
	ValueCost  = 64
	objectCost = 192
)

// Size describes a value as if it were written out: a part that it holds twice
// counts twice.
type Size struct {
	Bytes  int
	Values int
	Depth  int
	Marked bool
}

// Measure returns a value's size. It gives up at the first limit, so its own
// time is bounded too.
func Measure(value cty.Value) (Size, error) {
	var size Size
	err := size.addValue(value, 0)
	return size, err
}

func (s *Size) add(bytes, depth int) error {
	s.Bytes += bytes
	s.Values++
	s.Depth = max(s.Depth, depth)
	if depth > MaxDepth {
		return Exceeded("a value is nested more than %d levels deep", MaxDepth)
	}
	if s.Bytes > MaxValue {
		return errValueSize()
	}
	return nil
}

func (s *Size) addValue(value cty.Value, depth int) error {
	if value.IsMarked() {
		s.Marked = true
		value, _ = value.Unmark()
	}
	ty := value.Type()
	switch {
	case !value.IsKnown() || value.IsNull():
		return s.addType(ty, depth)
	case ty == cty.String:
		return s.add(ValueCost+len(value.AsString()), depth)
	case ty == cty.Number:
		if err := checkNumber(value.AsBigFloat()); err != nil {
			return err
		}
		return s.add(ValueCost, depth)
	case !value.CanIterateElements() || value.LengthInt() == 0:
		return s.addType(ty, depth)
	case value.LengthInt() > MaxElements:
		return errElements()
	}
	if err := checkMixture(ty); err != nil {
		return err
	}
	keyed := ty.IsObjectType() || ty.IsMapType()
	if keyed {
		s.Bytes += objectCost
	}
	if err := s.add(ValueCost, depth); err != nil {
		return err
	}
	for key, element := range value.Elements() {
		if keyed {
			s.Bytes += len(key.AsString())
		}
		if err := s.addValue(element, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// checkMixture refuses a long tuple or object of mixed types. To find their common
// type, cty keeps a table of all pairs that differ.
func checkMixture(ty cty.Type) error {
	var types []cty.Type
	switch {
	case ty.IsTupleType():
		types = ty.TupleElementTypes()
	case ty.IsObjectType() && len(ty.AttributeTypes()) > MaxMixed:
		types = slices.Collect(maps.Values(ty.AttributeTypes()))
	}
	if len(types) > MaxMixed && slices.ContainsFunc(types, func(other cty.Type) bool { return !other.Equals(types[0]) }) {
		return Exceeded("a collection has more than %d elements, and they differ in type", MaxMixed)
	}
	return nil
}

// addType measures a value with no content, whose type can still be vast.
func (s *Size) addType(ty cty.Type, depth int) error {
	if err := s.add(ValueCost, depth); err != nil {
		return err
	}
	switch {
	case ty.IsCollectionType():
		return s.addType(ty.ElementType(), depth+1)
	case ty.IsTupleType():
		for _, element := range ty.TupleElementTypes() {
			if err := s.addType(element, depth+1); err != nil {
				return err
			}
		}
	case ty.IsObjectType():
		for _, attribute := range ty.AttributeTypes() {
			if err := s.addType(attribute, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckNumbers refuses a value that would hold a vast number once converted to
// the type. Printing "1e600000000", or adding 1 to it, takes gigabytes.
func CheckNumbers(value cty.Value, want cty.Type) error {
	value, _ = value.Unmark()
	if !value.IsKnown() || value.IsNull() {
		return nil
	}
	if want == cty.Number && value.Type() == cty.String {
		return document.CheckNumber(value.AsString())
	}
	if want == cty.Number && value.Type() == cty.Number {
		return checkNumber(value.AsBigFloat())
	}
	if want.IsPrimitiveType() || want == cty.DynamicPseudoType || !value.CanIterateElements() {
		return nil
	}
	index := 0
	for key, element := range value.Elements() {
		ty := cty.DynamicPseudoType
		switch {
		case want.IsCollectionType():
			ty = want.ElementType()
		case want.IsTupleType() && index < want.Length():
			ty = want.TupleElementType(index)
		case want.IsObjectType() && key.Type() == cty.String && key.IsKnown() && !key.IsNull() && want.HasAttribute(key.AsString()):
			ty = want.AttributeType(key.AsString())
		}
		if err := CheckNumbers(element, ty); err != nil {
			return err
		}
		index++
	}
	return nil
}

func checkNumber(number *big.Float) error {
	if exponent := number.MantExp(nil); exponent > MaxExponent || exponent < -MaxExponent {
		return Exceeded("a number is beyond the range of 1e-1233 to 1e1233")
	}
	return nil
}

func errValueSize() error {
	return Exceeded("a value is larger than %d MiB", MaxValue>>20)
}

func errElements() error {
	return Exceeded("a collection has more than %d elements", MaxElements)
}
