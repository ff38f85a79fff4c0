package engine

import (
	"context"
	"time"

	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// orphanPatience bounds the look at what an orphan leaves. People orphan when the cluster is gone.
const orphanPatience = 3 * time.Second

// orphaning says that the build is `coder delete --orphan`, which reaches a
// provisioner as a delete with no state.
func (b *build) orphaning() bool {
	return b.req.GetMetadata().GetWorkspaceTransition() == proto.WorkspaceTransition_DESTROY && isEmpty(b.req.GetState())
}

// delete needs no template, so a broken one cannot block it.
func (b *build) delete(ctx context.Context) error {
	switch {
	case b.orphaning():
		b.tellWhatRemains(ctx)
		return nil
	case b.state.Kind == workspace.KindImported:
		b.report.Warnf("The agent's token is void, but the provisioner cannot reach the cluster. To remove the pod and its volumes, run there:\n  kubectl delete namespace %s",
			b.claimant().InnerNamespace())
		b.state.Memory, b.state.Import = nil, nil
		return nil
	case b.state.Namespace == "":
		b.report.Infof("The workspace has no cluster, so there is nothing to remove")
		b.state.Memory = nil
		return nil
	}
	if err := b.open(ctx); err != nil {
		return err
	}
	b.findLogin(ctx)
	return b.hold.Delete(ctx)
}

// findLogin asks the template which existing cluster the workspace is in, if nothing else can tell.
func (b *build) findLogin(ctx context.Context) {
	if !b.hold.LacksLogin() {
		return
	}
	result, err := b.evaluateWith(ctx, nil)
	if err != nil {
		return
	}
	if spec, _ := b.decode(ctx, b.req, result, b.record()); spec != nil && spec.Cluster.Existing.Secret != "" {
		b.hold.AssumeLogin(spec.Cluster.Existing)
	}
}

func (b *build) tellWhatRemains(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, orphanPatience)
	defer cancel()
	const orphan = "This delete has no state, as with --orphan, so it removes nothing."
	// Without state, and perhaps without a template, a namespace of the workspace's own is all that can be looked for.
	b.state.Namespace = workspace.HostNamespace(workspaceID(b.req))
	b.state.Host = b.engine.fleet.Locate(ctx, b.claimant())
	remains := "remains, with its cluster and volumes"
	switch err := b.open(ctx); {
	case err != nil:
		remains = "remains, if the workspace had one"
	case !b.hold.Exists():
		b.report.Infof("%s The workspace has no namespace of its own; `provisionerd gc` finds a cluster in a shared one.", orphan)
		return
	}
	b.report.Warnf("%s Namespace %s %s. To remove it, run `provisionerd gc --delete`.", orphan, b.state.Namespace, remains)
	if b.state.Kind != workspace.KindExisting {
		b.report.Infof("By hand:\n  kubectl -n %[1]s delete clusters.cluster.x-k8s.io --all\n  kubectl delete namespace %[1]s", b.state.Namespace)
	}
}
