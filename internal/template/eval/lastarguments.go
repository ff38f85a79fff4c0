package eval

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// arguments is what an instance had at the last start. It lets an ignore_changes
// that is added later keep the old value, as Terraform's state does.
type arguments struct {
	// Values leaves out those that were null, and nested blocks of which there was none.
	Values map[string]kept `json:"values,omitempty"`
	// Omitted lists the arguments, and as ARGUMENT.KEY the entries of maps, that were not stored.
	Omitted []string `json:"omitted,omitempty"`
}

// Recording says which arguments may be stored.
type Recording struct {
	// Allow selects the arguments. With nil, all are stored.
	Allow func(blockType, argument string) bool
	// Sensitive says that values with the [Sensitive] mark are stored too.
	Sensitive bool
	// Secrets lists text that is never stored.
	Secrets []string
	// MaxSize bounds the bytes that the arguments take. The largest are left out first.
	MaxSize int
}

// maxRecorded bounds one argument before compression, so that no start spends long on it.
const maxRecorded = 4 << 20

// Started returns what to store once a start has completed: what this
// evaluation's instances keep, and their arguments. All else is forgotten.
func (r *Result) Started(recording Recording) Memory {
	type entry struct {
		address, name string
		size          int
	}
	var entries []entry
	all := map[string]arguments{}
	for _, in := range r.Instances {
		if in.Block.Mode != Managed {
			continue
		}
		all[in.Address] = recording.arguments(in)
		for name, value := range all[in.Address].Values {
			entries = append(entries, entry{in.Address, name, len(value.Value)})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(b.size-a.size, cmp.Compare(a.address, b.address), cmp.Compare(a.name, b.name))
	})
	memory := maps.Clone(r.Memory)
	for len(all) > 0 {
		if packed := pack(all); len(packed) <= recording.MaxSize {
			memory[argumentsKey] = packed
			break
		}
		if len(entries) == 0 {
			break
		}
		// All of about one size go at once, which bounds the rounds.
		for half := entries[0].size / 2; len(entries) > 0 && entries[0].size >= half; entries = entries[1:] {
			last := all[entries[0].address]
			delete(last.Values, entries[0].name)
			last.Omitted = append(last.Omitted, entries[0].name)
			all[entries[0].address] = last
		}
	}
	return memory
}

func (r Recording) arguments(in *Instance) arguments {
	last := arguments{Values: map[string]kept{}}
	whole, marks := in.Value.Unmark()
	for _, name := range slices.Sorted(maps.Keys(whole.Type().AttributeTypes())) {
		value := whole.GetAttr(name).WithMarks(marks)
		if in.schema.isResult(name) || value.IsNull() || value.RawEquals(in.schema.absent(name)) {
			continue
		}
		if r.Allow != nil && !r.Allow(in.Block.Type, name) {
			last.Omitted = append(last.Omitted, name)
			continue
		}
		value, omitted := r.withoutSecretEntries(value)
		stored, known := keep(value)
		if !known || r.withholds(value) || len(stored.Value) > maxRecorded {
			last.Omitted = append(last.Omitted, name)
			continue
		}
		last.Values[name] = stored
		for _, key := range omitted {
			last.Omitted = append(last.Omitted, name+"."+key)
		}
	}
	return last
}

// withoutSecretEntries saves the rest of a map such as env, of which one entry is a token.
func (r Recording) withoutSecretEntries(value cty.Value) (_ cty.Value, omitted []string) {
	if value.IsMarked() || !value.IsKnown() || !value.Type().IsMapType() {
		return value, nil
	}
	entries := value.AsValueMap()
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if r.withholds(entries[key]) && !r.holdsSecret(key) {
			delete(entries, key)
			omitted = append(omitted, key)
		}
	}
	if len(omitted) == 0 {
		return value, nil
	}
	return cty.ObjectVal(entries), omitted
}

func (r Recording) withholds(value cty.Value) bool {
	plain, marks := value.UnmarkDeep()
	if len(marks) > 0 && !r.Sensitive {
		return true
	}
	for path, part := range cty.DeepValues(plain) {
		if len(path) > 0 && r.holdsSecret(stepName(path[len(path)-1])) ||
			part.Type() == cty.String && part.IsKnown() && !part.IsNull() && r.holdsSecret(part.AsString()) {
			return true
		}
	}
	return false
}

func (r Recording) holdsSecret(text string) bool {
	return slices.ContainsFunc(r.Secrets, func(secret string) bool { return secret != "" && strings.Contains(text, secret) })
}

// arguments is empty if they are damaged: a build can do without them.
func (m Memory) arguments() map[string]arguments {
	var all map[string]arguments
	if unpack(m[argumentsKey], &all) != nil {
		return nil
	}
	return all
}

// lastArguments returns what the instance had at the last start, if that is stored.
func (f *frame) lastArguments(p *past) (arguments, bool) {
	if f.arguments == nil {
		f.arguments = map[string]arguments{}
		maps.Copy(f.arguments, f.Memory.arguments())
	}
	for _, address := range p.addresses {
		if last, ok := f.arguments[address]; ok {
			return last, true
		}
	}
	return arguments{}, false
}

// omits says whether any of the value at a path was left out.
func (a arguments) omits(path cty.Path) bool {
	return slices.ContainsFunc(a.Omitted, func(omitted string) bool {
		return within(dotted(path), omitted) || within(omitted, dotted(path))
	})
}

// at returns the value at a path, or the present one if the block that holds it was absent.
func (a arguments) at(path cty.Path, present cty.Value, schema *Schema) (cty.Value, error) {
	name := stepName(path[0])
	argument := schema.absent(name)
	if stored, ok := a.Values[name]; ok {
		var err error
		if argument, err = stored.restore(); err != nil {
			return present, err
		}
	}
	replaceAt(argument, path[1:], func(last cty.Value) cty.Value {
		present = last
		return last
	})
	return present, nil
}

// isResult says that a template cannot set the attribute.
func (s *Schema) isResult(name string) bool {
	rule := s.Attributes[name]
	return rule != nil && !rule.Required && !rule.Optional
}

// absent returns the value of a null argument, or of nested blocks of which there is none.
func (s *Schema) absent(name string) cty.Value {
	if rule := s.Attributes[name]; rule != nil {
		return cty.NullVal(rule.Type)
	}
	return s.Blocks[name].gather(nil)
}

// within says whether a dotted path is another, or lies below it.
func within(path, outer string) bool { return path == outer || strings.HasPrefix(path, outer+".") }
