package eval

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/funcs"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// readCost is about the memory that one reference takes in the graph.
const readCost = 256

// use says where an expression stands.
type use struct {
	// names lists what is defined there besides declarations, such as each.
	names []string
	// flows says that the expression's value becomes part of the vertex's.
	flows bool
	// argument is the top-level argument or block that holds the expression.
	argument string
	// dotted is the whole path of the argument or block, without indices.
	dotted string
	// early names the place if no Late value may reach it.
	early string
	// outside says that the expression stands in the calling module.
	outside bool
	// validates lets a variable's validation refer to the variable.
	validates bool
}

// read is a reference from an expression to a vertex.
type read struct {
	*use
	target *vertex
	// path leads to the target in the expression's context. For an output it
	// leads to the module call.
	path []string
	// attribute is the one attribute of a resource that is read, if it is one.
	attribute string
	at        hcl.Range
}

// linker checks the references of one vertex, and makes them its edges. That
// covers blocks with no instance and branches that are not taken.
type linker struct {
	*evaluation
	vertex *vertex
}

func builtins(dir string, applying bool) map[string]cty.Value {
	return map[string]cty.Value{
		"path":      cty.ObjectVal(map[string]cty.Value{"module": cty.StringVal(dir), "root": cty.StringVal("."), "cwd": cty.StringVal(funcs.Root)}),
		"terraform": cty.ObjectVal(map[string]cty.Value{"workspace": cty.StringVal("default"), "applying": cty.BoolVal(applying)}),
	}
}

// expression accepts nil for an argument that is absent.
func (l *linker) expression(expr *syntax.Expr, u use) {
	if expr == nil {
		return
	}
	if len(expr.Texts) > 0 {
		l.vertex.literals = append(l.vertex.literals, literals{u.dotted, expr.Texts})
	}
	for _, c := range expr.Calls {
		switch _, known := l.base.Functions[c.Name]; {
		case known || l.errors >= maxDiagnostics:
		case strings.HasPrefix(c.Name, "provider::"):
			l.refuse(c.Range, "function "+c.Name)
		default:
			l.errorf(c.Range, "Call to unknown function", "There is no function named %q.%s", c.Name, didYouMean(c.Name, maps.Keys(l.base.Functions)))
		}
	}
	for _, ref := range expr.Refs {
		if l.errors < maxDiagnostics {
			l.reference(ref, &u)
		}
	}
}

func (l *linker) reference(ref syntax.Ref, u *use) {
	ns := l.vertex.namespace
	if u.outside {
		ns = ns.parent
	}
	root := ref.Steps[0].Name
	builtin, isBuiltin := ns.context.Variables[root]
	switch {
	case slices.Contains(u.names, root):
	case root == "count":
		l.errorf(ref.Range, "Invalid reference", "count.index can only be used in a block that has count, and not in count itself.")
	case root == "each":
		l.errorf(ref.Range, "Invalid reference", "each.key and each.value can only be used in a block that has for_each, and not in for_each itself.")
	case root == "self":
		l.errorf(ref.Range, "Invalid reference", "self can only be used in a postcondition.")
	case isBuiltin:
		if attrs := builtin.Type().AttributeTypes(); len(ref.Steps) < 2 || attrs[ref.Steps[1].Name] == cty.NilType {
			l.errorf(ref.Range, "Invalid reference", "The attributes of %q are: %s.", root, strings.Join(slices.Sorted(maps.Keys(attrs)), ", "))
		}
	default:
		if target, path := l.find(ns, ref); target != nil {
			l.follow(read{use: u, target: target, path: path, at: ref.Range}, ref.Steps[len(path):])
		}
	}
}

// find returns the declaration that a reference begins with.
func (l *linker) find(ns *namespace, ref syntax.Ref) (*vertex, []string) {
	root, length := ref.Steps[0].Name, 2
	if root == "data" || root == "resource" || root == "ephemeral" {
		length = 3
	}
	var path []string
	for _, step := range ref.Steps[:min(length, len(ref.Steps))] {
		path = append(path, step.Name)
	}
	if len(path) < length || slices.Contains(path, "") {
		l.errorf(ref.Range, "Invalid reference",
			"%q must be followed by a name, as in var.a, coder_agent.a or data.coder_workspace.a. If it is meant as text, put it in quotes, or write $${ for a literal ${.", strings.Join(path, "."))
		return nil, nil
	}
	address := strings.TrimPrefix(strings.Join(path, "."), "resource.")
	if v := ns.vertices[address]; v != nil && v.kind != "output" && v.kind != "check" && v.kind != "provider" {
		return v, path
	}
	hint := ns.suggest("", address)
	if ns.vertices["data."+address] != nil {
		hint = ns.suggest("", "data."+address)
	}
	l.errorf(ref.Range, "Reference to undeclared "+describeRoot(root), "%s is not declared in this module.%s", address, hint)
	return nil, nil
}

func describeRoot(root string) string {
	switch root {
	case "var":
		return "input variable"
	case "local":
		return "local value"
	case "module":
		return "module"
	}
	return "resource"
}

// suggest names the nearest of the declarations whose address has the prefix.
func (m *module) suggest(prefix, name string) string {
	return didYouMean(name, func(yield func(string) bool) {
		for address := range m.byAddress {
			if rest, ok := strings.CutPrefix(address, prefix); ok && !yield(rest) {
				return
			}
		}
	})
}

// follow goes on from a declaration to the attribute or output that is read.
func (l *linker) follow(r read, rest []syntax.Step) {
	switch content := r.target.content.(type) {
	case *resource:
		r.attribute = l.attribute(r, content.repetition, rest)
		if schema := content.body.schema; r.attribute != "" && schema.Attributes[r.attribute] == nil && schema.Blocks[r.attribute] == nil {
			advice := didYouMean(r.attribute, maps.Keys(schema.Type().AttributeTypes()))
			if instead, removed := schema.Removed[r.attribute]; removed {
				advice = " " + instead
			}
			l.errorf(r.at, "Unsupported attribute", "%s has no attribute %q.%s", r.target.address, r.attribute, advice)
		}
	case *call:
		l.followCall(r, l.attribute(r, content.repetition, rest))
		return
	}
	l.record(r)
}

// attribute returns the name that follows a block's instance key, if any does.
func (l *linker) attribute(r read, rep repetition, rest []syntax.Step) string {
	switch {
	case len(rest) == 0:
		return ""
	case rep.count != nil && !rest[0].Index && r.target.inner == nil:
		l.errorf(r.at, "Missing resource instance key", "%s has count, so name one instance, as in %[1]s[0].%s.", r.target.address, rest[0].Name)
		return ""
	case rep.forEach != nil && rest[0].Splat:
		// A splat wraps a map in a list, so the next name is a key.
		return ""
	case rep.count != nil || rep.forEach != nil || rest[0].Splat:
		rest = rest[1:]
	}
	if len(rest) == 0 {
		return ""
	}
	return rest[0].Name
}

func (l *linker) followCall(r read, name string) {
	inner := r.target.inner
	l.record(r)
	if v := inner.vertices["output."+name]; v != nil {
		if o, _ := v.content.(*output); o != nil && o.deprecation != "" {
			l.deprecated(inner.parent, r.at, "Deprecated value used", o.deprecation)
		}
		r.target = v
		l.record(r)
		return
	}
	// A missing output is left to the evaluation, where try() may catch it.
	l.vertex.needs = append(l.vertex.needs, inner.closing)
	for _, r.target = range inner.outputs {
		l.record(r)
	}
}

func (l *linker) record(r read) {
	l.meter.Spend(readCost)
	l.vertex.reads = append(l.vertex.reads, r)
	if !r.validates || r.target != l.vertex {
		l.vertex.needs = append(l.vertex.needs, r.target)
	}
}

func (l *linker) dependOn(list []hcl.Traversal) {
	for _, traversal := range list {
		if l.errors >= maxDiagnostics {
			return
		}
		target, _ := l.find(l.vertex.namespace, syntax.Ref{Steps: syntax.Steps(traversal), Range: traversal.SourceRange()})
		if target == nil {
			continue
		}
		if target.inner != nil {
			target = target.inner.closing
		}
		l.vertex.needs = append(l.vertex.needs, target)
	}
}

// needProvider finds the nearest provider block that has arguments.
func (l *linker) needProvider(name string) {
	for ns := l.vertex.namespace; ns != nil; ns = ns.parent {
		if v := ns.vertices["provider."+name]; v != nil {
			if p, ok := v.content.(*provider); ok && p.body != nil && len(p.body.arguments)+len(p.body.blocks)+len(p.body.lists) > 0 {
				l.vertex.provider, l.vertex.needs = v, append(l.vertex.needs, v)
				return
			}
		}
	}
}
