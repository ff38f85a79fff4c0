package eval

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/scrub"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// collectSecrets tells the scrubber what is sensitive in a value. The names of an
// object's attributes are its type, and no secret; the keys of a map are data.
func (e *evaluation) collectSecrets(value cty.Value, sensitive bool) {
	sensitive = sensitive || value.IsMarked()
	switch value, _ = value.Unmark(); {
	case !value.IsKnown() || value.IsNull():
	case value.CanIterateElements():
		for key, element := range value.Elements() {
			if sensitive && value.Type().IsMapType() {
				e.Secrets.AddPart(key.AsString())
			}
			e.collectSecrets(element, sensitive)
		}
	case sensitive && value.Type() == cty.Number:
		e.Secrets.AddPart(value.AsBigFloat().Text('f', -1))
	case sensitive && value.Type() == cty.String && value.AsString() != "":
		text := value.AsString()
		if e.met[text] = struct{}{}; !e.Secrets.Has(text) {
			e.meter.RetainBytes(scrub.Cost * (budget.ValueCost + document.EscapedLength(text)))
			e.Secrets.Add(text)
		}
	}
}

// markSensitive marks the attributes that the schema calls sensitive.
func markSensitive(value cty.Value, schema *Schema) cty.Value {
	if !value.IsKnown() || value.IsNull() || !schema.hasSensitive() {
		return value
	}
	value, marks := value.Unmark()
	attrs := value.AsValueMap()
	for name, attr := range attrs {
		if rule := schema.Attributes[name]; rule != nil && rule.Sensitive {
			attrs[name] = rule.mark(attr)
		} else if rule := schema.Blocks[name]; rule != nil {
			attrs[name] = markNested(attr, rule)
		}
	}
	return cty.ObjectVal(attrs).WithMarks(marks)
}

func (a *Attribute) mark(value cty.Value) cty.Value {
	if !a.PublicKeys || value.IsMarked() || !value.IsKnown() || value.IsNull() || value.LengthInt() == 0 {
		return value.Mark(Sensitive)
	}
	entries := value.AsValueMap()
	for key, entry := range entries {
		entries[key] = entry.Mark(Sensitive)
	}
	return cty.MapVal(entries)
}

func markNested(value cty.Value, rule *NestedBlock) cty.Value {
	if rule.Nesting == NestingSingle || !value.IsKnown() || value.IsNull() {
		return markSensitive(value, &rule.Schema)
	}
	value, marks := value.Unmark()
	elements := value.AsValueSlice()
	for i, element := range elements {
		elements[i] = markSensitive(element, &rule.Schema)
	}
	return rule.gather(elements).WithMarks(marks)
}

// markCopies keeps a secret marked in a result of any type that repeats an
// argument, as the output of terraform_data does.
func markCopies(value cty.Value, schema *Schema) cty.Value {
	attrs := value.AsValueMap()
	for name, rule := range schema.Blocks {
		if nested := attrs[name]; rule.Nesting == NestingSingle && nested.IsKnown() && !nested.IsNull() && !nested.IsMarked() && nested.ContainsMarked() {
			attrs[name] = markCopies(nested, &rule.Schema)
		}
	}
	for name, rule := range schema.Attributes {
		if !rule.Computed || rule.Type != cty.DynamicPseudoType {
			continue
		}
		for _, attr := range attrs {
			if plain, marks := attr.UnmarkDeep(); len(marks) > 0 && plain.RawEquals(attrs[name]) {
				attrs[name] = attr
			}
		}
	}
	return cty.ObjectVal(attrs)
}
