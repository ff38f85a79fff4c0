package engine

import (
	"context"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const defaultStopTimeout = 10 * time.Minute

// planStop lets nothing that is wrong with the template keep a cluster running:
// it then sleeps, which loses nothing.
func (b *build) planStop(ctx context.Context) (action, error) {
	stop := action{Verb: stops, OnStop: spec.Sleep, Deadline: defaultStopTimeout}
	result, err := b.openAndEvaluate(ctx)
	if err != nil && b.workspace != nil && ctx.Err() == nil {
		b.report.Warnf("The template cannot be evaluated, so the workspace is stopped without it.\n%v", err)
		stop.Memory, stop.Blind = b.memory, true
		return stop, nil
	}
	if err != nil {
		return action{}, err
	}
	wanted, diags := b.decode(ctx, b.req, result, nil, b.record())
	if wanted != nil && !diags.HasErrors() {
		stop.OnStop, stop.Deadline = wanted.Cluster.OnStop, wanted.Cluster.Timeouts.Stop
	}
	for _, diag := range diags {
		diag.Severity = hcl.DiagWarning
	}
	if err := b.check(diags); err != nil {
		return action{}, err
	}
	b.spec = wanted
	if b.outcome, err = b.describe(result, description{req: b.req, spec: wanted}); err != nil {
		return action{}, err
	}
	if stop.Memory = b.memoryAtStop(result); b.workspace == nil {
		return action{Verb: remembers, Memory: stop.Memory, Completed: stop.Memory}, nil
	}
	return stop, nil
}

// stop stops the agents, and puts the cluster to rest.
func (b *build) stop(ctx context.Context) error {
	if !b.planned.Blind {
		b.workspace.Locate(func() *spec.Spec { return b.spec })
	}
	b.memory = b.planned.Memory
	if err := b.workspace.Stop(ctx, b.planned.OnStop, b.planned.Deadline, b.memory); err != nil || b.planned.Blind {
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
