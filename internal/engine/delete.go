package engine

import (
	"context"
	"time"

	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// orphanPatience bounds the look at what an orphan leaves. People orphan when the cluster is gone.
const orphanPatience = 1500 * time.Millisecond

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
	case b.state.Namespace == "":
		b.report.Infof("The workspace has no cluster, so there is nothing to remove")
		b.state.Memory = nil
		return nil
	}
	if err := b.open(ctx); err != nil {
		return err
	}
	return b.hold.Delete(ctx)
}

func (b *build) tellWhatRemains(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, orphanPatience)
	defer cancel()
	remains := "remains, with its cluster and volumes"
	switch err := b.open(ctx); {
	case err != nil:
		remains = "remains, if the workspace had one"
	case !b.hold.Exists():
		b.report.Infof("The workspace has no cluster, so there is nothing to remove")
		return
	}
	b.report.Warnf("This delete has no state, as with --orphan, so it removes nothing. Namespace %[1]s %[2]s. To remove it, run `provisionerd gc`, or:\n"+
		"  kubectl -n %[1]s delete clusters.cluster.x-k8s.io %[3]s\n  kubectl delete namespace %[1]s", b.namespace(), remains, workspace.ClusterName)
}
