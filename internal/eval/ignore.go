package eval

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// ignoredSuffix follows an instance's address in the key of its kept values.
const ignoredSuffix = " ignore_changes"

// kept is what an ignored path held when its instance was made.
type kept struct {
	// Value is empty for a key that its map did not have.
	Value     json.RawMessage `json:"value,omitempty"`
	Sensitive []string        `json:"sensitive,omitempty"`
}

func (e *evaluation) readIgnored(attr *hcl.Attribute, schema *Schema) []cty.Path {
	var paths []cty.Path
	if hcl.ExprAsKeyword(attr.Expr) == "all" {
		for _, name := range slices.Sorted(maps.Keys(schema.Type().AttributeTypes())) {
			paths = append(paths, cty.GetAttrPath(name))
		}
		return paths
	}
	for _, traversal := range e.traversals(attr) {
		root := hcl.TraverseAttr{Name: traversal.RootName(), SrcRange: traversal[0].SourceRange()}
		relative := append(hcl.Traversal{root}, traversal[1:]...)
		if _, diags := relative.TraverseRel(cty.UnknownVal(schema.Type())); !e.add(diags) {
			continue
		}
		var path cty.Path
		for _, step := range relative {
			switch step := step.(type) {
			case hcl.TraverseAttr:
				path = path.GetAttr(step.Name)
			case hcl.TraverseIndex:
				path = path.Index(step.Key)
			}
		}
		paths = append(paths, path)
	}
	return paths
}

// ignoreChanges puts into config what the last build kept, and keeps it again.
func (r *resource) ignoreChanges(f *frame, config cty.Value, former string) cty.Value {
	if len(r.ignored) == 0 {
		return config
	}
	before, after := map[string]kept{}, map[string]kept{}
	var err error
	if stored := f.Memory[former+ignoredSuffix]; stored != nil {
		err = json.Unmarshal(stored, &before)
	}
	for _, path := range r.ignored {
		key := dotted(path)
		config = replaceAt(config, path, func(value cty.Value) cty.Value {
			if old, ok := before[key]; ok && err == nil {
				value, err = old.restore()
			}
			if now, ok := keep(value); ok {
				after[key] = now
			}
			return value
		})
	}
	if err == nil {
		config, err = convert.Convert(config, r.body.schema.Type())
	}
	if err == nil {
		f.result.Memory[f.address+ignoredSuffix], err = json.Marshal(after)
	}
	if err != nil {
		f.errorf(f.vertex.at, "Cannot apply ignore_changes",
			"What the last build kept for %s does not fit the block. Remove ignore_changes for one build.", f.address)
	}
	return config
}

// keep fails for a value that is not known yet.
func keep(value cty.Value) (kept, bool) {
	if value == cty.NilVal {
		return kept{}, true
	}
	plain, marks := value.UnmarkDeepWithPaths()
	encoded, err := ctyjson.Marshal(plain, cty.DynamicPseudoType)
	k := kept{Value: encoded}
	for _, marked := range marks {
		k.Sensitive = append(k.Sensitive, dotted(marked.Path))
	}
	slices.Sort(k.Sensitive)
	return k, err == nil
}

func (k kept) restore() (cty.Value, error) {
	if len(k.Value) == 0 {
		return cty.NilVal, nil
	}
	value, err := ctyjson.Unmarshal(k.Value, cty.DynamicPseudoType)
	if err != nil {
		return cty.NilVal, err
	}
	return cty.Transform(value, func(path cty.Path, part cty.Value) (cty.Value, error) {
		if _, found := slices.BinarySearch(k.Sensitive, dotted(path)); found {
			part = part.Mark(Sensitive)
		}
		return part, nil
	})
}

// replaceAt changes the part of a value at a path, where cty.NilVal stands for a
// missing key. Collections on the way become objects and tuples.
func replaceAt(value cty.Value, path cty.Path, change func(cty.Value) cty.Value) cty.Value {
	if len(path) == 0 {
		return change(value)
	}
	if value == cty.NilVal || !value.IsKnown() {
		return value
	}
	plain, marks := value.Unmark()
	name := stepName(path[0])
	// A part of a sensitive collection must be kept as sensitive.
	inner := func(part cty.Value) cty.Value {
		if part != cty.NilVal {
			part = part.WithMarks(marks)
		}
		return replaceAt(part, path[1:], change)
	}
	switch ty := plain.Type(); {
	case ty.IsMapType() || ty.IsObjectType() && !plain.IsNull():
		parts := map[string]cty.Value{}
		if !plain.IsNull() {
			maps.Copy(parts, plain.AsValueMap())
		}
		if parts[name] = inner(parts[name]); parts[name] == cty.NilVal {
			delete(parts, name)
		}
		if len(parts) > 0 || !plain.IsNull() {
			return cty.ObjectVal(parts).WithMarks(marks)
		}
	case (ty.IsListType() || ty.IsTupleType()) && !plain.IsNull():
		parts := plain.AsValueSlice()
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(parts) {
			if part := inner(parts[i]); part != cty.NilVal {
				parts[i] = part
			}
			return cty.TupleVal(parts).WithMarks(marks)
		}
	}
	return value
}
