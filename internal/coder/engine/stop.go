package engine

import (
	"context"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const defaultStopTimeout = 10 * time.Minute

// stopAction stops the agents, and puts the cluster to rest.
type stopAction struct {
	onStop   spec.OnStop
	deadline time.Duration
	// result is nil if the template could not be evaluated.
	result *eval.Result
}

// planStop lets nothing that is wrong with the template keep a cluster running:
// it then sleeps, which loses nothing.
func (b *build) planStop(ctx context.Context) (action, error) {
	stop := stopAction{onStop: spec.Sleep, deadline: defaultStopTimeout}
	result, err := b.openAndEvaluate(ctx)
	if err != nil && b.workspace != nil && ctx.Err() == nil {
		b.report.Warnf("The template cannot be evaluated, so the workspace is stopped without it.\n%v", err)
		return stop, nil
	}
	if err != nil {
		return nil, err
	}
	wanted, diags := b.decode(ctx, b.req, result, nil, b.record())
	if wanted != nil && !diags.HasErrors() {
		stop.onStop, stop.deadline = wanted.Cluster.OnStop, wanted.Cluster.Timeouts.Stop
	}
	for _, diag := range diags {
		diag.Severity = hcl.DiagWarning
	}
	if err := b.check(diags); err != nil {
		return nil, err
	}
	b.spec, stop.result = wanted, result
	if b.outcome, err = b.describe(result, description{req: b.req, spec: wanted}); err != nil {
		return nil, err
	}
	if b.workspace == nil {
		return stateOnlyAction{}, nil
	}
	return stop, nil
}

func (a stopAction) apply(ctx context.Context, b *build) error {
	if a.result == nil {
		return b.workspace.Stop(ctx, a.onStop, a.deadline, b.memory)
	}
	b.locate(ctx)
	b.memory = b.memoryAtStop(a.result)
	if err := b.workspace.Stop(ctx, a.onStop, a.deadline, b.memory); err != nil {
		return err
	}
	if !b.state.Managed() {
		b.state.Memory = b.memory
	}
	if err := b.describeResult(ctx, spec.Facts{Endpoint: b.record().Endpoint, Commits: b.record().Commits()}); err != nil {
		b.report.Warnf("The workspace is stopped, but what the template makes of the cluster's endpoint and its empty kubeconfig is not shown.\n%v", err)
	}
	return nil
}
