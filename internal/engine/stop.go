package engine

import (
	"context"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

const defaultStopTimeout = 10 * time.Minute

// planStop lets nothing that is wrong with the template keep a cluster running:
// it then sleeps, which loses nothing.
func (b *build) planStop(ctx context.Context) error {
	result, err := b.survey(ctx)
	if err != nil && b.hold != nil && ctx.Err() == nil {
		b.report.Warnf("The template cannot be evaluated, so the workspace is stopped without it.\n%v", err)
		b.apply = func(ctx context.Context) error {
			return b.hold.Stop(ctx, workspace.Sleep, defaultStopTimeout, b.memory)
		}
		return nil
	}
	if err != nil {
		return err
	}
	spec, diags := b.decode(ctx, b.req, result, b.record())
	onStop, deadline := workspace.Sleep, defaultStopTimeout
	if spec != nil && !diags.HasErrors() {
		onStop, deadline = spec.Cluster.OnStop, spec.Cluster.Timeouts.Stop
	}
	for _, diag := range diags {
		diag.Severity = hcl.DiagWarning
	}
	if err := b.judge(diags); err != nil {
		return err
	}
	b.spec = spec
	if b.outcome, err = b.describe(result, scene{req: b.req, spec: spec}); err != nil {
		return err
	}
	if b.hold == nil {
		if b.apply = b.rememberInState; b.state.Kind == workspace.KindImported {
			b.report.Infof("Coder turns the agent away until the next start. Its pod runs on, since only the cluster's owner can stop it")
		}
		return nil
	}
	b.apply = func(ctx context.Context) error {
		b.findLogin(ctx)
		b.memory = b.memoryAtStop(result)
		if err := b.hold.Stop(ctx, onStop, deadline, b.memory); err != nil {
			return err
		}
		if err := b.conclude(ctx, workspace.Facts{Endpoint: b.record().Endpoint, Commits: b.record().Commits()}); err != nil {
			b.report.Warnf("The workspace is stopped, but what the template makes of the cluster's endpoint and its empty kubeconfig is not shown.\n%v", err)
		}
		return nil
	}
	return nil
}
