// Package cluster defines what a kind of cluster must provide, and holds what the
// kinds share. Each kind is a package below this one.
package cluster

import (
	"context"
	"errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Kind is a kind of cluster. Its methods do no I/O.
type Kind interface {
	// HostObjects returns what must be in the management cluster before any pod is, such as a
	// quota. Objects that a later start no longer returns are pruned.
	HostObjects(render.Renderer) []*kube.Object
	// ClusterObjects returns what makes the cluster, in the order in which to apply it.
	ClusterObjects(render.Renderer) []*kube.Object
	// InnerObjects returns what confines the workspace inside its cluster. These are pruned too.
	InnerObjects(render.Renderer) []*kube.Object
	// Open returns one workspace's cluster, which need not exist yet. An [OwnerApplied] kind returns nil.
	Open(*Workspace) Cluster
}

// NoObjects gives a [Kind] the methods that it has no use for.
type NoObjects struct{}

func (NoObjects) HostObjects(render.Renderer) []*kube.Object    { return nil }
func (NoObjects) ClusterObjects(render.Renderer) []*kube.Object { return nil }
func (NoObjects) InnerObjects(render.Renderer) []*kube.Object   { return nil }

// Cluster is what differs between the kinds during a build. Volumes, manifests, the
// kubeconfig and agents are the same on all of them, and are left to package lifecycle.
type Cluster interface {
	// SurveyAPIs learns which APIs to render for, and fails if one is missing. It only reads.
	SurveyAPIs(context.Context, *Start) error
	// SurveySite learns the addresses and the counts that the host's objects hold. It only reads, and no decision depends on it.
	SurveySite(context.Context, *Start) error
	// Prepare does what is due once the host namespace has its objects, whatever state the cluster is in.
	Prepare(context.Context, *Start) error
	// Decide observes the cluster, and decides how to make or wake it. It writes nothing, and wakes nothing.
	Decide(context.Context, *Start) (Decision, error)
	// Await follows the decision's actions, and returns when the API server answers.
	Await(context.Context, *Start, Decision) (*Handle, error)
	// Rest finishes a stop once the agents have been told to end, for example by putting the
	// cluster to sleep. It ends pods through ending. unreached is the error if the agents could not be stopped.
	Rest(ctx context.Context, onStop spec.OnStop, ending *Ending, unreached error) error
	// Destroy removes the cluster with its data, and leaves the host namespace fit for a new one.
	Destroy(context.Context) error
	// Inspect tells how the cluster stands between builds.
	Inspect(context.Context) (State, []await.Trouble, error)

	// Connect connects to the cluster as it is, or returns [ErrNotRunning].
	Connect(context.Context) (*Connection, error)
	// Claims returns all claims that the workspace has. inner is nil if Connect failed.
	Claims(ctx context.Context, inner *Connection) (claims.Inventory, error)
	// Recover fills in what the management cluster can tell of a lost record, and says whether it has the cluster.
	Recover(context.Context, *record.Record) (bool, error)
}

// ErrNotRunning says that a cluster is asleep, gone, or has never answered.
var ErrNotRunning = errors.New("the cluster is not running")

// External is a [Cluster] that exists apart from the management cluster, and that only the record locates.
type External interface {
	// Locate asks the template where the cluster is, if neither the record nor Coder's state can tell.
	// template returns nil if it cannot be evaluated.
	Locate(template func() *spec.Spec)
	// ConfirmAbsent fails if the workspace lives on in the cluster, though the management cluster has nothing of it.
	ConfirmAbsent(context.Context) error
}

// Spare is a [Cluster] that can run before it has a workspace.
type Spare interface {
	// Pool returns what is equal for all clusters that can stand in for each other, or [ErrNoSpares].
	Pool(context.Context, *Start) (string, error)
	// Withdraw deletes what the cluster has outside its namespace.
	Withdraw(context.Context) error
}

// ErrNoSpares says that a management cluster cannot have any.
var ErrNoSpares = errors.New("spares need the built-in installer, and --installer is provider; set it to auto")

// FromChart is a [Kind] whose clusters are Helm releases.
type FromChart interface {
	// Release returns the chart, and how a new cluster would install it. tested says that
	// the values are the provisioner's own, and that the chart is known to take them.
	Release(render.Renderer) (chart spec.Chart, release helmchart.Release, tested bool)
	// HiddenImages returns those that the cluster runs, and that are in none of the chart's objects.
	HiddenImages(render.Renderer) []string
}

// OwnerApplied is a [Kind] whose clusters the provisioner cannot reach, so that the owner applies the objects.
type OwnerApplied interface {
	// Command returns what the owner must run.
	Command(render.Renderer) string
	// Tokens returns the tokens that the agents get, from those that the last start kept.
	Tokens(wanted *spec.Spec, last *record.Tokens) *record.Tokens
	// Advice tells the owner whether to run the command.
	Advice(tokens, last *record.Tokens) string
	// Left tells the owner what a stop and a delete leave in the cluster.
	Left(spec.Layout) (afterStop, afterDelete string)
}
