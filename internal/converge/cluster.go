package converge

import (
	"context"
	"errors"

	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// cluster is what differs between the kinds of cluster. Volumes, manifests, the
// kubeconfig and agents are the same on all of them.
type cluster interface {
	// survey learns what rendering needs, and fails before the first write if an API is missing.
	survey(ctx context.Context, s *starter) error
	// bringUp returns the steps that make or wake the cluster. They leave s connected to it.
	bringUp(s *starter) []step
	// reach connects to the cluster as it is, or returns errNotRunning.
	reach(ctx context.Context) (*innerCluster, error)
	// claims returns all claims that the workspace has. inner is nil if the cluster could not be reached.
	claims(ctx context.Context, inner *innerCluster) (heldClaims, error)
	// recover fills in what the management cluster can tell of a lost record, and says whether it has the cluster.
	recover(ctx context.Context, record *workspace.Record) (bool, error)
	// rest does what a stop does after the agents. unreached is why those could not be stopped, if so.
	rest(ctx context.Context, onStop workspace.OnStop, unreached error) error
	// destroy removes what the workspace has of a cluster, and leaves its host namespace fit for a new one.
	destroy(ctx context.Context) error
	// inspect tells how the cluster stands between builds.
	inspect(ctx context.Context) (State, []trouble, error)
}

var errNotRunning = errors.New("the cluster is not running")

// step is a part of a start, and a bar in Coder's build timeline.
type step struct {
	action, resource string
	work             func(context.Context) error
}

func (w *Workspace) cluster() cluster {
	switch w.build.Kind {
	case workspace.KindClusterAPI:
		return provided{lasting{w}}
	case workspace.KindExisting:
		return existing{lasting{w}}
	}
	return virtual{w}
}

// lasting is a cluster that cannot sleep.
type lasting struct{ *Workspace }

func (l lasting) claims(ctx context.Context, inner *innerCluster) (heldClaims, error) {
	if inner == nil {
		return nil, errNotRunning
	}
	return l.clusterClaims(ctx, inner)
}

func (l lasting) rest(_ context.Context, _ workspace.OnStop, unreached error) error {
	switch {
	case unreached == nil:
		l.report.Infof("The agent has ended, and the cluster keeps running")
	case !errors.Is(unreached, errNotRunning):
		return unreached
	case l.record.Ran():
		l.report.Warnf("%s is gone, so the cluster cannot be reached. If it still runs, so does the agent's pod, and the kubeconfig is not revoked.", l.loginKey())
	default:
		l.report.Infof("The cluster has never answered, so there is no agent to stop")
	}
	return nil
}

// arrive records a cluster that has answered, before anything is put into it.
func (lasting) arrive(ctx context.Context, s *starter, inner *innerCluster) error {
	s.inner = inner
	version, err := inner.Version(ctx)
	if err != nil {
		return err
	}
	s.report.Infof("The cluster's API server is ready")
	return s.remember(ctx, func(record *workspace.Record) {
		record.ControlPlane, record.Endpoint = &workspace.ControlPlane{KubernetesVersion: version, Ran: true}, inner.server.Server
	})
}
