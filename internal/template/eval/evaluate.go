package eval

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/scrub"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/funcs"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// evaluation holds all that one call of Evaluate changes.
type evaluation struct {
	problems
	Input
	config *Config
	meter  *budget.Meter
	// base is the context that holds the functions.
	base *hcl.EvalContext
	// providers has a nil schema for a provider that takes no arguments.
	providers map[string]*Schema
	contents  map[*declaration]content
	vertices  []*vertex

	// address is that of the instance that is being evaluated.
	address   string
	instances float64
	result    *Result
	// met holds the sensitive strings so far.
	met map[string]struct{}
	// arguments holds those of the last start, once an ignore_changes has needed them.
	arguments map[string]arguments
}

// Evaluate checks the whole template against the block types, and then computes
// every instance. After an error there is no Result.
func (c *Config) Evaluate(ctx context.Context, in Input) (*Result, hcl.Diagnostics) {
	if c.diags.HasErrors() {
		return nil, slices.Clone(c.diags)
	}
	ctx, cancel := ram.WithTimeout(ctx, budget.MaxWait, budget.Exceeded("its blocks take more than %s to evaluate", budget.MaxWait))
	defer cancel()
	type outcome struct {
		result *Result
		diags  hcl.Diagnostics
	}
	o, err := budget.Within(ctx, budget.MaxTime, func(meter *budget.Meter) (o outcome) {
		o.result, o.diags = newEvaluation(meter, c, in).all()
		return o
	})
	if err != nil {
		return nil, abandoned(err)
	}
	return o.result, o.diags
}

func (e *evaluation) all() (*Result, hcl.Diagnostics) {
	for _, v := range e.plan() {
		if e.errors >= maxDiagnostics {
			break
		}
		e.run(v)
	}
	// A block type sees no marks, and may have quoted a secret.
	for _, diag := range e.list {
		diag.Detail = e.Secrets.Text(diag.Detail)
	}
	if e.errors > 0 {
		return nil, e.list
	}
	e.result.Secrets = slices.Sorted(maps.Keys(e.met))
	return e.result, e.list
}

func newEvaluation(meter *budget.Meter, c *Config, in Input) *evaluation {
	if in.Memo == nil {
		in.Memo = &Memo{}
	}
	if in.Secrets == nil {
		in.Secrets = &scrub.Scrubber{}
	}
	e := &evaluation{
		Input: in, config: c, meter: meter,
		providers: map[string]*Schema{},
		contents:  map[*declaration]content{},
		met:       map[string]struct{}{},
		result:    &Result{Outputs: map[string]cty.Value{}, Memory: Memory{}, before: in.Memory, pending: Memory{}},
	}
	meter.Marked = func(value cty.Value) { e.collectSecrets(value, false) }
	e.base = syntax.NewContext(e.meter, funcs.Table(funcs.Env{
		Files: c.files, Meter: e.meter, Sensitive: Sensitive, Ephemeral: ephemeral, Preview: in.Preview,
		Once: in.Memo.Once, Caller: func() string { return e.address },
	}))
	for name, kind := range in.Types {
		if provider := providerName(name.Name); e.providers[provider] == nil {
			e.providers[provider] = nil
			if configurable, ok := kind.(Configurable); ok {
				e.providers[provider] = configurable.ProviderSchema()
			}
		}
	}
	return e
}

// plan makes the checks that need no values, and returns the order of
// evaluation, which is empty after an error.
func (e *evaluation) plan() []*vertex {
	root := &namespace{tree: e.config.root}
	e.checkInputVariables()
	e.declareAll(root)
	if e.errors > 0 {
		return nil
	}
	for _, v := range e.vertices {
		if v.content != nil {
			e.metered(v, func() { v.content.link(&linker{e, v}) })
		}
	}
	if e.errors > 0 {
		return nil
	}
	order := e.order()
	for _, v := range order {
		e.metered(v, func() {
			e.traceLate(v)
			e.describe(v)
		})
	}
	if e.errors > 0 {
		return nil
	}
	root.newScope(nil, "", member{})
	return order
}

// metered does work on a vertex, unless a limit has ended the evaluation.
func (e *evaluation) metered(v *vertex, work func()) {
	if e.meter.Err() != nil {
		return
	}
	defer e.survive(v.at)
	e.meter.At = v.at
	if err := e.meter.Run(work); err != nil {
		e.stopped(e.meter.At, err)
	}
}

// run evaluates a vertex in every instance of its module. After a failure, only
// what does not need the vertex goes on, so that no error follows from another.
func (e *evaluation) run(v *vertex) {
	v.failed = slices.ContainsFunc(v.needs, func(need *vertex) bool { return need.failed })
	if v.failed || v.content == nil {
		return
	}
	if v.inCheck {
		defer e.warningsOnly()()
	}
	f := &frame{evaluation: e, vertex: v, errorsBefore: e.errors, contexts: map[*scope]*hcl.EvalContext{}}
	e.metered(v, func() {
		for _, s := range v.namespace.scopes {
			f.scope, f.address = s, s.prefix()+v.address
			if s.values[v] = v.content.evaluate(f); !f.ok() {
				return
			}
		}
	})
	v.failed = !f.ok()
}
