package eval

import (
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// markEphemeral marks each attribute of an ephemeral resource.
func markEphemeral(value cty.Value) cty.Value {
	attrs := value.AsValueMap()
	for name, attr := range attrs {
		attrs[name] = attr.Mark(ephemeral)
	}
	return cty.ObjectVal(attrs)
}

// keepWriteOnly gives each write-only argument the value that it first had under its present revision. Terraform
// sends such a value only when the revision changes. Here every start applies it, so it has to be remembered.
func (r *resource) keepWriteOnly(f *frame, result *ignored, p *past) {
	pathOf := func(dotted string) (path cty.Path) {
		for step := range strings.SplitSeq(dotted, ".") {
			path = path.GetAttr(step)
		}
		return path
	}
	for argument, revisionPath := range r.body.schema.WriteOnly {
		revision, err := pathOf(revisionPath).Apply(result.config)
		if err != nil || revision.IsNull() {
			continue
		}
		text, known := keep(revision)
		if !known {
			continue
		}
		key := argument + " " + string(text.Value)
		old, found := p.ignored[key]
		if !found {
			old, found = p.pending.Ignored[key]
		}
		result.config = replaceAt(result.config, pathOf(argument), func(value cty.Value) cty.Value {
			if found {
				if value, err = old.restore(); err != nil {
					f.errorf(f.vertex.at, "Cannot read what is remembered", "What earlier builds stored for %s is damaged. Raise %s.", f.address, revisionPath)
				}
			}
			if now, ok := keep(value); ok {
				result.kept[key] = now
			}
			return value
		})
	}
}
