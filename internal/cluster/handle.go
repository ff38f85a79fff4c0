package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Start is what a start shares with the kind of its cluster.
type Start struct {
	Spec *spec.Spec
	// Render has its Site filled in by [Cluster.Survey] and [Cluster.Ensure].
	Render render.Renderer
	// Watcher keeps views until the start ends.
	Watcher *kube.Watcher
	// Tokens and LastTokens are this start's and the last one's, for an [OwnerApplied] kind.
	Tokens, LastTokens *record.Tokens
}

// Handle is a cluster that is up, for the rest of a start.
type Handle struct {
	// Connection is nil for a cluster that the provisioner cannot reach.
	Connection *Connection
	// Delivery is nil where the provisioner itself applies the first agents.
	Delivery Delivery
	// Host is empty unless the cluster's pods and claims really are in the management cluster.
	Host HostCopies
	// Quota is nil unless a quota outside the cluster can keep the agents from running.
	Quota Quota
	// Health, if set, says what has become wrong with the control plane. It may be called from any goroutine.
	Health func() []await.Trouble
	// Finish, if set, is called once the agents run.
	Finish func(context.Context) error
}

// Delivery is a controller that brings a new cluster its first agents.
type Delivery interface {
	// Await waits for the first delivery if that is still to come, and says whether it has applied exactly these objects.
	Await(ctx context.Context, inner *Connection, agents []*kube.Object) (bool, error)
}

// HostCopies watches what a virtual cluster has copied into the workspace's host namespace.
type HostCopies struct {
	Claims *kube.View[corev1.PersistentVolumeClaim]
	Events *kube.View[corev1.Event]
	// Before holds the claims that were there when the build began.
	Before claims.Inventory
}

// Quota is a limit that the agents share with the owner's own pods.
type Quota interface {
	// Raise makes room for the agents if the owner's work fills the quota, and says whether it
	// did. waiting names other objects that need the room, and that should be tried again.
	Raise(ctx context.Context, inner *Connection) (waiting []kube.Key, raised bool, err error)
	// RaiseCounts is Raise for a quota that is full of Secrets or ConfigMaps, which no trouble of a pod tells.
	RaiseCounts(ctx context.Context, inner *Connection) (waiting []kube.Key, raised bool, err error)
	// Restore puts the quota back. After a crash, the next start does.
	Restore(context.Context) error
}

// BeginCluster changes a record for a cluster that this build makes, and that nobody has had access to.
func (s *Start) BeginCluster(stored *record.Record) {
	stored.ForgetCluster()
	// It is still needed to say what became of the volumes.
	stored.Deleting = stored.Deleting && len(stored.Volumes) > 0
	stored.Disposable = new(s.Spec.Cluster.OnStop == spec.Delete)
}
