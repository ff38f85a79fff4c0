package eval

import (
	"maps"
	"slices"
)

// lateness is the way from a value back to the Late result that it comes from.
type lateness struct {
	name string
	from *lateness
}

// traceLate notes which parts of a vertex are late, and refuses those that must
// be early. It goes by references, so the verdict holds for any parameters.
func (e *evaluation) traceLate(v *vertex) {
	for _, r := range v.reads {
		cause := r.lateness()
		switch {
		case cause == nil:
		case r.early != "":
			e.refuseLate(v, r, cause)
		case r.flows:
			if v.late == nil {
				v.late = map[string]*lateness{"": cause}
			}
			if v.late[r.argument] == nil {
				v.late[r.argument] = cause
			}
		}
	}
}

func (r read) lateness() *lateness {
	v := r.target
	res, ok := v.content.(*resource)
	if !ok {
		return through(v, "", v.late[""])
	}
	schema := res.body.schema
	if r.attribute == "" {
		for _, name := range slices.Sorted(maps.Keys(schema.Attributes)) {
			if schema.Attributes[name].Late {
				return through(v, "", &lateness{name: v.name() + "." + name})
			}
		}
		return through(v, "", v.late[""])
	}
	switch rule := schema.Attributes[r.attribute]; {
	case rule != nil && rule.Late:
		return &lateness{name: v.name() + "." + r.attribute}
	case rule == nil || rule.Independent || !rule.Computed && (rule.Required || rule.Optional):
		return through(v, "."+r.attribute, v.late[r.attribute])
	}
	return through(v, "."+r.attribute, v.late[""])
}

func through(v *vertex, attribute string, from *lateness) *lateness {
	if from == nil {
		return nil
	}
	return &lateness{name: v.name() + attribute, from: from}
}

func (e *evaluation) refuseLate(v *vertex, r read, cause *lateness) {
	if e.errors >= maxDiagnostics {
		return
	}
	var names []string
	for ; cause != nil; cause = cause.from {
		names = append(names, cause.name)
	}
	way := ""
	if len(names) > 1 {
		way = " (" + chain(names) + ")"
	}
	e.errorf(r.at, "Value is known too late",
		"%s of %s is needed before the infrastructure exists, but depends on %s, which is known only afterwards%s. "+
			"Remove the reference, or name just the attribute that is needed.", r.early, v.name(), names[len(names)-1], way)
}
