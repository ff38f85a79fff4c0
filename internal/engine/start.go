package engine

import (
	"context"

	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

func (b *build) planStart(ctx context.Context) ([]*proto.ResourceReplacement, error) {
	result, err := b.survey(ctx)
	if err != nil {
		return nil, err
	}
	spec, diags := b.decode(ctx, b.req, result, b.record())
	if err := b.judge(diags); err != nil {
		return nil, err
	}
	if spec == nil && b.hold != nil && b.hold.Exists() {
		return nil, &report.Failure{
			Cause: report.Data, Object: "Namespace " + b.state.Namespace,
			Reason: "it holds this workspace's cluster and data, but the template no longer has a workspace_cluster",
			Remedy: "Put the block back, or delete the workspace and create a new one.",
		}
	}
	if spec != nil && spec.Cluster.Kind == workspace.KindImported {
		return nil, b.planImport(ctx, spec)
	}
	// Coder would find what is wrong with the description only after the apply, and then drop the state.
	if b.outcome, err = b.describe(result, scene{req: b.req, spec: spec}); err != nil {
		return nil, err
	}
	if b.spec, b.apply = spec, b.start; spec == nil {
		b.apply = b.rememberInState
		return nil, nil
	}
	if err := b.judge(checkSizes(b.req, result, spec, b.record())); err != nil {
		return nil, err
	}
	return b.replacements(), nil
}

func (b *build) start(ctx context.Context) error {
	if err := b.fetchManifests(ctx); err != nil {
		return err
	}
	// Only now is it known how many objects the repositories have.
	planned := b.outcome.result
	if err := b.judge(b.record().CheckSize(planned, b.spec, planned.Provisional())); err != nil {
		return err
	}
	facts, err := b.hold.Start(ctx, b.spec, b.provisionalMemory(planned))
	if err != nil {
		return err
	}
	b.state.Memory = nil
	if err := b.conclude(ctx, facts); err != nil {
		return err
	}
	return b.rememberStart(ctx, facts)
}

// replacements tells Coder of the values that make a prebuild's claim restart
// what the prebuild had started.
func (b *build) replacements() []*proto.ResourceReplacement {
	if !b.req.GetMetadata().GetPrebuiltWorkspaceBuildStage().IsPrebuiltWorkspaceClaim() {
		return nil
	}
	var replacements []*proto.ResourceReplacement
	for _, restart := range b.record().Restarts(b.spec) {
		b.report.Warnf("Claiming this prebuild restarts %s, since %q changed. Keep the owner and the workspace's name out of it, or list it in ignore_changes.",
			restart.Address, restart.Arguments)
		replacements = append(replacements, &proto.ResourceReplacement{Resource: restart.Address, Paths: restart.Arguments})
	}
	return replacements
}
