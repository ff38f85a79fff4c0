package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// call is a module block.
type call struct {
	repetition
	name            string
	at              hcl.Range
	source, version *syntax.Expr
	// quiet is ignore_nested_deprecations.
	quiet      bool
	dependsOn  []hcl.Traversal
	attributes []*hcl.Attribute
	arguments  map[string]*syntax.Expr
}

// callArguments lists the names that a module block keeps for itself.
func callArguments() []string {
	return []string{"source", "version", "providers", "count", "for_each", "depends_on", "lifecycle", "locals", "ignore_nested_deprecations"}
}

func (r *reader) readCall(d *declaration) *call {
	attrs := d.body.attributes(r.problems)
	c := &call{
		repetition: r.readRepetition(attrs),
		name:       d.labels[0],
		at:         d.at,
		source:     r.required(attrs, "source", d.at),
		version:    r.optional(attrs, "version"),
		quiet:      r.flag(attrs["ignore_nested_deprecations"], false),
		dependsOn:  r.traversals(attrs["depends_on"]),
		arguments:  map[string]*syntax.Expr{},
	}
	if attr := attrs["providers"]; attr != nil {
		pairs, diags := hcl.ExprMap(attr.Expr)
		r.add(diags)
		for _, pair := range pairs {
			if name := hcl.ExprAsKeyword(pair.Key); name != "" {
				r.checkProviderChoice(pair.Value, name)
			} else {
				r.refuse(pair.Key.Range(), "provider alias")
			}
		}
	}
	for _, attr := range written(attrs) {
		if attr.Name == "lifecycle" || attr.Name == "locals" || !slices.Contains(callArguments(), attr.Name) {
			c.attributes = append(c.attributes, attr)
			c.arguments[attr.Name] = r.compile(attr.Expr)
		}
	}
	return c
}

func (c *call) checkArguments(p *problems, m *module) {
	for _, attr := range c.attributes {
		if m.byAddress["var."+attr.Name] == nil && p.errors < maxDiagnostics {
			p.errorf(attr.NameRange, "Unsupported argument", "The module %q has no variable %q.%s", c.name, attr.Name, m.suggest("var.", attr.Name))
		}
	}
	for _, d := range m.declarations {
		if v, ok := d.content.(*variable); ok && v.Default == cty.NilVal && c.arguments[v.Name] == nil {
			p.missing(c.at, v.Name)
		}
	}
}

func (c *call) link(l *linker) {
	c.repetition.link(l)
	l.expression(c.source, use{})
	l.expression(c.version, use{})
	l.dependOn(c.dependsOn)
}

// evaluate makes the module's instances, whose content is evaluated later.
func (c *call) evaluate(f *frame) cty.Value {
	inner := f.vertex.inner
	c.checkOrigin(f)
	for _, m := range c.expand(f) {
		f.meter.Spend(len(inner.vertices) * valueSlotCost)
		f.scope.children[inner] = append(f.scope.children[inner], inner.newScope(f.scope, f.address+m.suffix(), m))
	}
	return cty.NilVal
}

// outputs returns a call's value as its caller sees it, with the named outputs.
func (s *scope) outputs(inner *namespace, outputs []*vertex) cty.Value {
	children := s.children[inner]
	members, values := make([]member, len(children)), make([]cty.Value, len(children))
	for i, child := range children {
		attrs := make(map[string]cty.Value, len(outputs))
		for _, v := range outputs {
			attrs[v.labels[0]] = child.values[v]
		}
		members[i], values[i] = child.member, cty.ObjectVal(attrs)
	}
	return inner.call.collect(members, values)
}

// deprecated warns of the use of a deprecated variable or output in a module, unless a call that leads there has asked not to.
func (e *evaluation) deprecated(ns *namespace, at hcl.Range, summary, message string) {
	for ; ns.parent != nil; ns = ns.parent {
		if ns.call.quiet {
			return
		}
	}
	e.warnf(at, summary, "%s", message)
}
