package eval

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// shortestScrubbed keeps the likes of "true", which a condition on a secret
// makes sensitive, from garbling messages. Marks protect values of any length.
const shortestScrubbed = 6

// secrets is the set of sensitive strings that an evaluation has met.
type secrets map[string]struct{}

func (s secrets) collect(value cty.Value) { s.walk(value, false) }

func (s secrets) walk(value cty.Value, sensitive bool) {
	sensitive = sensitive || value.IsMarked()
	switch value, _ = value.Unmark(); {
	case !value.IsKnown() || value.IsNull():
	case value.CanIterateElements():
		for _, element := range value.Elements() {
			s.walk(element, sensitive)
		}
	case sensitive && value.Type() == cty.String && value.AsString() != "":
		s[value.AsString()] = struct{}{}
	}
}

// list puts the longest first, so that one which holds another is replaced whole.
func (s secrets) list() []string {
	return slices.SortedFunc(maps.Keys(s), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
}

// scrub removes the secrets that a block type has quoted: it sees no marks.
func (s secrets) scrub(diags hcl.Diagnostics) hcl.Diagnostics {
	if len(diags) == 0 {
		return nil
	}
	for _, secret := range s.list() {
		if len(secret) < shortestScrubbed {
			break
		}
		quoted := strconv.Quote(secret)
		for _, diag := range diags {
			for _, form := range []string{secret, quoted[1 : len(quoted)-1]} {
				diag.Detail = strings.ReplaceAll(diag.Detail, form, "(sensitive value)")
			}
		}
	}
	return diags
}

// markSensitive marks the attributes that the schema calls sensitive.
func markSensitive(value cty.Value, schema *Schema) cty.Value {
	if !value.IsKnown() || value.IsNull() || !hasAttribute(schema, func(a *Attribute) bool { return a.Sensitive }) {
		return value
	}
	value, marks := value.Unmark()
	attrs := value.AsValueMap()
	for name, attr := range attrs {
		if rule := schema.Attributes[name]; rule != nil && rule.Sensitive {
			attrs[name] = attr.Mark(Sensitive)
		} else if rule := schema.Blocks[name]; rule != nil {
			attrs[name] = markNested(attr, rule)
		}
	}
	return cty.ObjectVal(attrs).WithMarks(marks)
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
