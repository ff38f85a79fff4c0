package syntax

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/coder-vcluster/provisionerd/internal/scrub"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// meterName is no identifier, so no template can refer to it.
const meterName = "(the meter of this evaluation)"

// diagnosticCost keeps a loop that fails at every turn from filling the memory.
const diagnosticCost = 1024

// NewContext returns the root of the contexts that an [Expr] is evaluated in.
func NewContext(meter *budget.Meter, functions map[string]function.Function) *hcl.EvalContext {
	capsule := cty.CapsuleVal(cty.Capsule("meter", reflect.TypeFor[budget.Meter]()), meter)
	return &hcl.EvalContext{Variables: map[string]cty.Value{meterName: capsule}, Functions: functions}
}

func meterOf(ctx *hcl.EvalContext) *budget.Meter {
	for ctx.Parent() != nil {
		ctx = ctx.Parent()
	}
	return ctx.Variables[meterName].EncapsulatedValue().(*budget.Meter)
}

// step is a point at which the work can stop.
type step struct{ hclsyntax.Expression }

func (e *step) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	meter := meterOf(ctx)
	meter.Step()
	value, diags := e.Expression.Value(ctx)
	meter.Spend(len(diags) * diagnosticCost)
	return value, diags
}

// number is an operand or a result of arithmetic.
type number struct{ hclsyntax.Expression }

func (e *number) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, diags := e.Expression.Value(ctx)
	meterOf(ctx).Must(budget.CheckNumbers(value, cty.Number))
	return value, diags
}

// index guards against a key that spells a vast number, which HCL would expand
// in order to say that it is out of range.
type index struct{ *hclsyntax.IndexExpr }

func (e *index) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	collection, diags := e.Collection.Value(ctx)
	key, keyDiags := e.Key.Value(ctx)
	if ty := collection.Type(); ty.IsListType() || ty.IsTupleType() {
		meterOf(ctx).Must(budget.CheckNumbers(key, cty.Number))
	}
	value, indexDiags := hcl.Index(collection, key, &e.BracketRange)
	return value, append(append(diags, keyDiags...), indexDiags...)
}

// group puts a value together from parts.
type group struct {
	hclsyntax.Expression
	loop bool
}

func (e *group) Value(ctx *hcl.EvalContext) (value cty.Value, diags hcl.Diagnostics) {
	meterOf(ctx).Group(func() { value, diags = e.Expression.Value(ctx) })
	// HCL takes the mark off a sensitive collection while it loops, and quotes
	// duplicate keys. Both leave their mark on the result.
	if e.loop && value.IsMarked() {
		for _, diag := range diags {
			diag.Detail = scrub.Hidden
		}
	}
	return value, diags
}

// part is an element of a group or an argument of a call.
type part struct {
	hclsyntax.Expression
	// spend says that the part takes new memory, and is not merely passed on.
	spend bool
}

func (e *part) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	meter := meterOf(ctx)
	value, diags := e.Expression.Value(ctx)
	size := meter.Measure(value)
	meter.Add(size)
	meter.Spend(len(diags) * diagnosticCost)
	if e.spend {
		meter.Spend(size.Bytes)
	}
	return value, diags
}

// SafeError is a function's error that quotes no sensitive value.
type SafeError struct{ error }

// Safe marks an error as one that may be shown whatever the arguments were.
func Safe(err error) error { return SafeError{err} }

type call struct{ *hclsyntax.FunctionCallExpr }

func (e *call) Value(ctx *hcl.EvalContext) (value cty.Value, diags hcl.Diagnostics) {
	meter := meterOf(ctx)
	meter.Step()
	meter.At = e.Range()
	args := meter.Group(func() { value, diags = e.FunctionCallExpr.Value(ctx) })
	meter.Keep(value)
	for _, diag := range diags {
		extra, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](diag)
		if !ok || diag.Context == nil || *diag.Context != e.Range() {
			continue
		}
		err := extra.FunctionCallError()
		if _, safe := errors.AsType[SafeError](err); args.Marked && !safe && err != nil {
			diag.Detail = fmt.Sprintf("Call to function %q failed. %s", e.Name, scrub.Hidden)
		} else if panicked, ok := errors.AsType[function.PanicError](err); ok {
			diag.Detail = fmt.Sprintf("Call to function %q failed: %v.", e.Name, panicked.Value)
		}
	}
	return value, diags
}
