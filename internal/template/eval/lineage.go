package eval

import (
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// Candidate is an instance whose arguments are computed, and which its block type has not seen yet.
type Candidate struct {
	// Config is the [Request.Config].
	Config cty.Value
	*Block
	vertex *vertex
}

// Lineage is all that may have a say in an argument, however indirectly. The block's count, for_each and conditions have one.
type Lineage struct {
	Blocks []*Block
	// Texts are the strings that the template itself supplies: its literals, and what it computes without any block.
	Texts []string
}

// literals holds the literal strings of one expression, and where the expression stands.
type literals struct {
	dotted string
	texts  []string
}

// Lineage traces an argument, whose path is dotted and has no indices.
func (c Candidate) Lineage(path string) Lineage {
	var lineage Lineage
	seen := map[*vertex]bool{}
	var trace func(*vertex)
	trace = func(v *vertex) {
		if seen[v] {
			return
		}
		seen[v] = true
		if v.node.Block != nil {
			lineage.Blocks = append(lineage.Blocks, v.node.Block)
		} else if len(v.blocks) == 0 {
			for _, s := range v.namespace.scopes {
				lineage.addStrings(s.values[v])
			}
		}
		if input, ok := v.content.(*variable); ok {
			lineage.addStrings(input.Default)
		}
		for _, expression := range v.literals {
			lineage.Texts = append(lineage.Texts, expression.texts...)
		}
		for _, need := range v.needs {
			trace(need)
		}
	}
	feeds := func(dotted string) bool { return strings.HasPrefix(path+".", dotted) }
	for _, expression := range c.vertex.literals {
		if feeds(expression.dotted) {
			lineage.Texts = append(lineage.Texts, expression.texts...)
		}
	}
	for _, r := range c.vertex.reads {
		if feeds(r.dotted) {
			trace(r.target)
		}
	}
	return lineage
}

func (l *Lineage) addStrings(value cty.Value) {
	if value == cty.NilVal {
		return
	}
	for _, part := range cty.DeepValues(value) {
		if part, _ = part.Unmark(); part.IsKnown() && !part.IsNull() && part.Type() == cty.String {
			l.Texts = append(l.Texts, part.AsString())
		}
	}
}
