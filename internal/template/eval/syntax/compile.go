package syntax

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// Expr is an expression that runs under a meter. Its context must descend from
// one made by [NewContext].
type Expr struct {
	hcl.Expression
	Refs  []Ref
	Calls []Call
	// Texts are the literal strings, and the literal parts of templates.
	Texts []string
}

// Ref is a reference, followed through indexes and splats as far as it goes:
// a.b[count.index].c and a.b[*].c both have four steps.
type Ref struct {
	Steps []Step
	Range hcl.Range
}

// Step is an attribute or an index. An index has a Name if it is a literal
// string.
type Step struct {
	Name  string
	Index bool
	Splat bool
}

// Call names a function that an expression calls.
type Call struct {
	Name  string
	Range hcl.Range
}

// Compile returns a metered copy of a native or JSON expression.
func Compile(source hcl.Expression) (*Expr, hcl.Diagnostics) {
	native, diags := toNative(source)
	if diags.HasErrors() {
		return &Expr{Expression: hcl.StaticExpr(cty.DynamicVal, source.Range())}, diags
	}
	var c compiler
	c.result.Expression = c.compile(native)
	return &c.result, append(diags, c.diags...)
}

// Constant evaluates an expression that may refer to nothing and call nothing.
func Constant(source hcl.Expression, meter *budget.Meter) (value cty.Value, diags hcl.Diagnostics) {
	// Without a context, strings in JSON are plain text and not templates.
	var ctx *hcl.EvalContext
	if _, native := source.(hclsyntax.Expression); native {
		expr, diags := Compile(source)
		switch {
		case diags.HasErrors():
			return cty.DynamicVal, diags
		case len(expr.Refs) > 0:
			return cty.DynamicVal, Errorf(expr.Refs[0].Range, "Variables not allowed", "This value must be a constant.")
		case len(expr.Calls) > 0:
			return cty.DynamicVal, Errorf(expr.Calls[0].Range, "Function calls not allowed", "This value must be a constant.")
		}
		source, ctx = expr, NewContext(meter, nil)
	}
	if err := meter.Run(func() {
		value, diags = source.Value(ctx)
		meter.Retain(meter.Keep(value))
	}); err != nil {
		return cty.DynamicVal, Refusal(source.Range(), err)
	}
	return value, diags
}

type compiler struct {
	result Expr
	bound  []string // the names that enclosing for expressions define
	diags  hcl.Diagnostics
}

func (c *compiler) compile(source hclsyntax.Expression) hclsyntax.Expression {
	if steps, _ := path(source); len(steps) > 0 && steps[0].Name != "" && !slices.Contains(c.bound, steps[0].Name) {
		c.result.Refs = append(c.result.Refs, Ref{Steps: steps, Range: source.Range()})
	}
	return c.copy(source)
}

// copy leaves the original as it is, which the evaluations of a job share.
func (c *compiler) copy(source hclsyntax.Expression) hclsyntax.Expression {
	switch e := source.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.String && e.Val.IsKnown() && !e.Val.IsNull() {
			c.result.Texts = append(c.result.Texts, e.Val.AsString())
		}
	case *hclsyntax.ParenthesesExpr:
		return &hclsyntax.ParenthesesExpr{Expression: c.compile(e.Expression), SrcRange: e.SrcRange}
	case *hclsyntax.RelativeTraversalExpr:
		out := *e
		out.Source = c.source(e.Source)
		return &out
	case *hclsyntax.IndexExpr:
		out := *e
		out.Collection, out.Key = c.source(e.Collection), c.compile(e.Key)
		return &index{&out}
	case *hclsyntax.SplatExpr:
		out := *e
		out.Source, out.Each = c.source(e.Source), c.part(e.Each, false)
		return &group{Expression: &out}
	case *hclsyntax.ConditionalExpr:
		out := *e
		out.Condition, out.TrueResult, out.FalseResult = c.compile(e.Condition), c.compile(e.TrueResult), c.compile(e.FalseResult)
		return &out
	case *hclsyntax.BinaryOpExpr:
		out := *e
		out.LHS, out.RHS = c.compile(e.LHS), c.compile(e.RHS)
		if e.Op.Impl.Params()[0].Type != cty.Number {
			return &step{&out}
		}
		out.LHS, out.RHS = &number{out.LHS}, &number{out.RHS}
		return &number{&out}
	case *hclsyntax.UnaryOpExpr:
		out := *e
		out.Val = &number{c.compile(e.Val)}
		return &out
	case *hclsyntax.FunctionCallExpr:
		c.result.Calls = append(c.result.Calls, Call{Name: e.Name, Range: e.NameRange})
		out := *e
		if strings.TrimPrefix(e.Name, "core::") == "convert" && len(e.Args) == 2 {
			out.Args = []hclsyntax.Expression{c.part(e.Args[0], true), typeArgument(e.Args[1])}
		} else {
			out.Args = c.parts(e.Args, false)
		}
		return &call{&out}
	case *hclsyntax.TupleConsExpr:
		out := *e
		out.Exprs = c.parts(e.Exprs, false)
		if len(e.Exprs) > budget.MaxElements {
			c.diags = append(c.diags, Refusal(e.OpenRange, budget.Exceeded("a list has more than %d elements", budget.MaxElements))...)
		}
		return &group{Expression: &out}
	case *hclsyntax.ObjectConsExpr:
		out := *e
		out.Items = make([]hclsyntax.ObjectConsItem, len(e.Items))
		for i, item := range e.Items {
			out.Items[i] = hclsyntax.ObjectConsItem{KeyExpr: c.compile(item.KeyExpr), ValueExpr: c.part(item.ValueExpr, false)}
		}
		return &group{Expression: &out}
	case *hclsyntax.ObjectConsKeyExpr:
		if !e.ForceNonLiteral && hcl.ExprAsKeyword(e.Wrapped) != "" {
			return e
		}
		return &hclsyntax.ObjectConsKeyExpr{Wrapped: c.compile(e.Wrapped), ForceNonLiteral: e.ForceNonLiteral}
	case *hclsyntax.ForExpr:
		return c.loop(e)
	case *hclsyntax.TemplateExpr:
		if e.IsStringLiteral() {
			return c.copy(e.Parts[0])
		}
		return &group{Expression: &hclsyntax.TemplateExpr{Parts: c.parts(e.Parts, true), SrcRange: e.SrcRange}}
	case *hclsyntax.TemplateJoinExpr:
		return &hclsyntax.TemplateJoinExpr{Tuple: c.compile(e.Tuple)}
	case *hclsyntax.TemplateWrapExpr:
		return &hclsyntax.TemplateWrapExpr{Wrapped: c.compile(e.Wrapped), SrcRange: e.SrcRange}
	}
	return source
}

// source compiles what an index or attribute is taken from. If that is itself a
// reference, the longer one around it has been recorded.
func (c *compiler) source(e hclsyntax.Expression) hclsyntax.Expression {
	if steps, _ := path(e); steps != nil {
		return c.copy(e)
	}
	return c.compile(e)
}

func (c *compiler) loop(e *hclsyntax.ForExpr) hclsyntax.Expression {
	out := *e
	out.CollExpr = c.compile(e.CollExpr)
	c.bound = append(c.bound, e.KeyVar, e.ValVar)
	out.ValExpr = c.part(e.ValExpr, true)
	if e.KeyExpr != nil {
		out.KeyExpr = c.part(e.KeyExpr, true)
	}
	if e.CondExpr != nil {
		out.CondExpr = &step{c.compile(e.CondExpr)}
	}
	c.bound = c.bound[:len(c.bound)-2]
	return &group{Expression: &out, loop: true}
}

func (c *compiler) part(e hclsyntax.Expression, spend bool) hclsyntax.Expression {
	return &part{Expression: c.compile(e), spend: spend}
}

func (c *compiler) parts(list []hclsyntax.Expression, spend bool) []hclsyntax.Expression {
	out := make([]hclsyntax.Expression, len(list))
	for i, e := range list {
		out[i] = c.part(e, spend)
	}
	return out
}

// path returns the steps of a reference, or nil for another expression. A path
// is closed after a splat, where further steps apply to the splat's list.
func path(source hclsyntax.Expression) (steps []Step, closed bool) {
	var more []Step
	switch e := source.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		return Steps(e.Traversal), false
	case *hclsyntax.AnonSymbolExpr:
		return []Step{{Index: true, Splat: true}}, false
	case *hclsyntax.RelativeTraversalExpr:
		steps, closed = path(e.Source)
		more = Steps(e.Traversal)
	case *hclsyntax.IndexExpr:
		steps, closed = path(e.Collection)
		more = []Step{{Index: true}}
	case *hclsyntax.SplatExpr:
		if steps, closed = path(e.Source); steps != nil && !closed {
			more, _ = path(e.Each)
			steps = append(steps, more...)
		}
		return steps, true
	}
	if steps == nil || closed {
		return steps, closed
	}
	return append(steps, more...), false
}

// Steps converts a traversal.
func Steps(traversal hcl.Traversal) []Step {
	steps := make([]Step, len(traversal))
	for i, traverser := range traversal {
		switch t := traverser.(type) {
		case hcl.TraverseRoot:
			steps[i].Name = t.Name
		case hcl.TraverseAttr:
			steps[i].Name = t.Name
		case hcl.TraverseIndex:
			steps[i].Index = true
			if t.Key.Type() == cty.String {
				steps[i].Name = t.Key.AsString()
			}
		}
	}
	return steps
}

// toNative rewrites JSON, whose expressions HCL keeps opaque, as native syntax.
func toNative(source hcl.Expression) (hclsyntax.Expression, hcl.Diagnostics) {
	if native, ok := source.(hclsyntax.Expression); ok {
		return native, nil
	}
	var diags hcl.Diagnostics
	convert := func(e hcl.Expression) hclsyntax.Expression {
		native, more := toNative(e)
		diags = append(diags, more...)
		return native
	}
	at := source.Range()
	if list, notList := hcl.ExprList(source); notList == nil {
		out := &hclsyntax.TupleConsExpr{SrcRange: at, OpenRange: source.StartRange()}
		for _, element := range list {
			out.Exprs = append(out.Exprs, convert(element))
		}
		return out, diags
	}
	if pairs, notMap := hcl.ExprMap(source); notMap == nil {
		out := &hclsyntax.ObjectConsExpr{SrcRange: at, OpenRange: source.StartRange()}
		for _, pair := range pairs {
			out.Items = append(out.Items, hclsyntax.ObjectConsItem{KeyExpr: convert(pair.Key), ValueExpr: convert(pair.Value)})
		}
		return out, diags
	}
	value, diags := source.Value(nil)
	if value.Type() != cty.String {
		return &hclsyntax.LiteralValueExpr{Val: value, SrcRange: at}, diags
	}
	at.Start.Byte++ // past the quote
	at.Start.Column++
	template, _, diags := ParseTemplate([]byte(value.AsString()), at)
	return template, diags
}
