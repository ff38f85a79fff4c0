package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// valueSlotCost is about the memory that holding one value takes.
const valueSlotCost = 128

// scope is one instance of a module.
type scope struct {
	namespace *namespace
	parent    *scope
	address   string
	member    member
	values    map[*vertex]cty.Value
	children  map[*namespace][]*scope
}

func (ns *namespace) newScope(parent *scope, address string, m member) *scope {
	s := &scope{
		namespace: ns, parent: parent, address: address, member: m,
		values: make(map[*vertex]cty.Value, len(ns.vertices)), children: map[*namespace][]*scope{},
	}
	ns.scopes = append(ns.scopes, s)
	return s
}

// prefix begins the addresses inside the module instance.
func (s *scope) prefix() string {
	if s.parent == nil {
		return ""
	}
	return s.address + "."
}

// frame is the evaluation of one vertex.
type frame struct {
	*evaluation
	vertex *vertex
	// scope is the module instance whose turn it is.
	scope        *scope
	errorsBefore int
	contexts     map[*scope]*hcl.EvalContext
}

// ok reports whether the vertex is free of errors so far.
func (f *frame) ok() bool { return f.errors == f.errorsBefore }

// value is unknown after an error.
func (f *frame) value(expr *syntax.Expr, ctx *hcl.EvalContext) cty.Value {
	f.meter.At = expr.Range()
	value, diags := expr.Value(ctx)
	if !f.add(diags) {
		return cty.DynamicVal
	}
	f.meter.At = expr.Range()
	f.meter.Measure(value)
	return value
}

// typed is value with a conversion. An error names the value as what.
func (f *frame) typed(expr *syntax.Expr, ctx *hcl.EvalContext, want cty.Type, what string) cty.Value {
	value, err := conform(f.meter, f.value(expr, ctx), want)
	if err != nil {
		f.errorf(expr.Range(), "Incorrect value type", "Inappropriate value for %s: %s.", what, err)
		return cty.UnknownVal(want.WithoutOptionalAttributesDeep())
	}
	return value
}

// keep accounts for a value that lasts until the evaluation ends.
func (f *frame) keep(value cty.Value) cty.Value {
	f.meter.Keep(value)
	return value
}

func (f *frame) context() *hcl.EvalContext { return f.contextIn(f.scope) }

// contextIn defines only what the vertex refers to, so that the cost of a block
// does not grow with the size of its module.
func (f *frame) contextIn(s *scope) *hcl.EvalContext {
	if ctx, ok := f.contexts[s]; ok {
		return ctx
	}
	var root branch
	outputs := map[*namespace][]*vertex{}
	for _, r := range f.vertex.reads {
		switch target := r.target; {
		case r.outside != (s != f.scope):
		case target.inner != nil:
			outputs[target.inner] = slices.Clip(outputs[target.inner]) // A module may have no outputs.
		case target.kind == "output":
			outputs[target.namespace] = append(outputs[target.namespace], target)
		default:
			root.put(r.path, s.values[target])
		}
	}
	for inner, read := range outputs {
		f.meter.Step()
		root.put([]string{"module", inner.call.name}, s.outputs(inner, unique(read)))
	}
	ctx := extend(s.namespace.context, root.values())
	f.contexts[s] = ctx
	return ctx
}

func extend(ctx *hcl.EvalContext, names map[string]cty.Value) *hcl.EvalContext {
	if len(names) == 0 {
		return ctx
	}
	child := ctx.NewChild()
	child.Variables = names
	return child
}

// branch builds nested objects, such as data.http.a, from paths.
type branch struct {
	leaf     cty.Value
	branches map[string]*branch
}

func (b *branch) put(path []string, value cty.Value) {
	for _, name := range path {
		if b.branches == nil {
			b.branches = map[string]*branch{}
		}
		if b.branches[name] == nil {
			b.branches[name] = &branch{}
		}
		b = b.branches[name]
	}
	b.leaf = value
}

func (b *branch) values() map[string]cty.Value {
	values := make(map[string]cty.Value, len(b.branches))
	for name, child := range b.branches {
		if values[name] = child.leaf; child.branches != nil {
			values[name] = cty.ObjectVal(child.values())
		}
	}
	return values
}
