package eval

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/scrub"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// condition is a validation, precondition, postcondition or assert block.
type condition struct{ test, message *syntax.Expr }

type conditions []condition

func (p *problems) readConditions(blocks hcl.Blocks, kind string) conditions {
	var list conditions
	for _, block := range blocks.OfType(kind) {
		attrs := layers{block.Body}.content(p, []string{"condition", "error_message"}).Attributes
		list = append(list, condition{p.required(attrs, "condition", block.DefRange), p.required(attrs, "error_message", block.DefRange)})
	}
	return list
}

func (list conditions) link(l *linker, u use) {
	for _, c := range list {
		l.expression(c.test, u)
		l.expression(c.message, u)
	}
}

// verify calls failed for each condition that is false. One that is unknown is
// left to a later evaluation.
func (list conditions) verify(f *frame, ctx *hcl.EvalContext, failed func(at hcl.Range, message string)) {
	for _, c := range list {
		result, _ := f.typed(c.test, ctx, cty.Bool, "the condition").Unmark()
		switch {
		case result.IsNull():
			f.errorf(c.test.Range(), "Invalid condition result", "A condition must be true or false, not null.")
		case result.IsKnown() && result.False():
			failed(c.test.Range(), c.explain(f, ctx))
		}
	}
}

func (c condition) explain(f *frame, ctx *hcl.EvalContext) string {
	message := f.typed(c.message, ctx, cty.String, "the error message")
	switch {
	case message.IsMarked():
		return scrub.Hidden
	case !message.IsKnown() || message.IsNull():
		return "The condition is false, and its error message has no value."
	}
	return strings.TrimSpace(message.AsString())
}

// enforce reports whether no condition failed.
func (list conditions) enforce(f *frame, ctx *hcl.EvalContext, summary string) bool {
	list.verify(f, ctx, func(at hcl.Range, message string) { f.errorf(at, summary, "%s", message) })
	return f.ok()
}

// check is a check block, whose failures are warnings.
type check struct{ asserts conditions }

func (r *reader) readCheck(d *declaration) *check {
	blocks := d.body.content(r.problems, nil, header("assert"), header("data", "type", "name")).Blocks
	return &check{r.readConditions(blocks, "assert")}
}

func (c *check) link(l *linker) { c.asserts.link(l, use{}) }

func (c *check) evaluate(f *frame) cty.Value {
	c.asserts.verify(f, f.context(), func(at hcl.Range, message string) {
		f.warnf(at, "Check block assertion failed", "%s", message)
	})
	return cty.NilVal
}

// declareScoped declares the data source that a check block may have.
func (r *reader) declareScoped(check *hcl.Block) {
	content, _, _ := check.Body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{header("data", "type", "name")}})
	for _, block := range content.Blocks {
		before := len(r.declarations)
		if r.declareBlock(block, false); len(r.declarations) > before {
			r.declarations[before].inCheck = true
		}
	}
}

// warningsOnly makes warnings of the errors that are found until the returned function is called. A limit stays an error.
func (e *evaluation) warningsOnly() (restore func()) {
	others := e.problems
	e.problems = problems{}
	return func() {
		found := e.list
		e.problems = others
		for _, diag := range found {
			if e.meter.Err() == nil {
				diag.Severity = hcl.DiagWarning
			}
		}
		e.add(found)
	}
}
