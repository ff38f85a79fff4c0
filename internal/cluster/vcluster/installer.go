package vcluster

import (
	"context"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

// installer puts the chart's objects into the host namespace, and takes them away again.
type installer interface {
	// survey fails, before the first write, if the installer cannot work in this management cluster.
	survey(context.Context, *cluster.Start) error
	// find returns the release as it stands, or nil if there is none.
	find(context.Context) (*release, error)
	// install makes the release what the template asks for, or begins to.
	install(context.Context, *starter) error
	// awaitInstall returns once the release's objects exist.
	awaitInstall(context.Context, *starter) error
	// logins names the Secrets that may hold the administrator's kubeconfig, the freshest first.
	logins() []kube.Key
	// hurry is called now and then while the control plane is up and no login works yet.
	hurry(context.Context)
	// sleep calls endPods, and sees to it that the release starts no pod until the next start.
	sleep(ctx context.Context, endPods func(context.Context) error) error
	// uninstall removes the release, and its Cluster if it has one.
	uninstall(context.Context) error
}

// release is the chart's installation in a workspace's namespace, whoever made it.
type release struct {
	chart spec.Chart
	// values are the Helm values, as YAML.
	values string
	// ran says that the installer has seen the API server answer.
	ran bool
	// state is Deleting or Failed if the release is, and else empty. Then troubles says why.
	// With an empty state, troubles explains a release that has no StatefulSet.
	state    cluster.State
	troubles []await.Trouble
}

// installer returns the one that the workspace's release belongs to.
func (c *virtual) installer() installer { return provider{c.Workspace} }
