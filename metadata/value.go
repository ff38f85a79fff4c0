package metadata

import (
	"math"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// object reads a block's value. What is null or unknown reads as empty.
type object struct{ value cty.Value }

func read(in *eval.Instance) object { return object{in.Value} }

// get keeps the marks of the object and of the attribute.
func (o object) get(name string) cty.Value { return o.value.GetAttr(name) }

func (o object) plain(name string) (value cty.Value, set bool) {
	value, _ = o.get(name).Unmark()
	return value, value.IsKnown() && !value.IsNull()
}

func (o object) has(name string) bool {
	_, set := o.plain(name)
	return set
}

func (o object) sensitive(name string) bool { return o.get(name).HasMark(eval.Sensitive) }

func (o object) text(name string) string {
	if value, set := o.plain(name); set {
		return value.AsString()
	}
	return ""
}

func (o object) flag(name string) bool {
	value, set := o.plain(name)
	return set && value.True()
}

func (o object) int64(name string) int64 {
	value, set := o.plain(name)
	if !set {
		return 0
	}
	whole, _ := value.AsBigFloat().Int64()
	return whole
}

func (o object) int32(name string) int32 { return clamp(o.int64(name)) }

func clamp(n int64) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }

func (o object) textMap(name string) map[string]string {
	value, _ := o.get(name).UnmarkDeep()
	// In a plan of Coder's provider, one unknown element makes the whole map unknown.
	if !value.IsWhollyKnown() || value.IsNull() {
		return nil
	}
	texts := map[string]string{}
	for key, element := range value.AsValueMap() {
		if !element.IsNull() {
			texts[key] = element.AsString()
		}
	}
	return texts
}

func (o object) blocks(name string) []object {
	value, marks := o.get(name).Unmark()
	if !value.IsKnown() || value.IsNull() {
		return nil
	}
	var blocks []object
	for _, element := range value.AsValueSlice() {
		if element.IsKnown() {
			blocks = append(blocks, object{element.WithMarks(marks)})
		}
	}
	return blocks
}

// index returns an instance's count.index, and 0 if it has none.
func index(in *eval.Instance) int64 {
	if in.Key == cty.NilVal || in.Key.Type() != cty.Number {
		return 0
	}
	whole, _ := in.Key.AsBigFloat().Int64()
	return whole
}
