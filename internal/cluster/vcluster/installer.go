package vcluster

import (
	"context"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// installer puts the chart's objects into the host namespace, and takes them away again.
type installer interface {
	// survey fails, before the first write, if the installer cannot work in this management cluster.
	survey(context.Context, *cluster.Start) error
	// find returns the release as it stands, or nil if there is none.
	find(context.Context) (*release, error)
	// decideInstall adds the actions that make the release what the template asks for, or begin to. It writes nothing.
	decideInstall(context.Context, *cluster.Start, observation, *decision) error
	// awaitInstall returns once the release's objects exist, and a new workspace's Cluster if it is to have one.
	awaitInstall(context.Context, *starter) error
	// logins names the Secrets that may hold the administrator's kubeconfig, the freshest first.
	logins() []kube.Key
	// hurry is called now and then while the control plane is up and no login works yet.
	hurry(context.Context)
	// announce is called once the API server has answered to a kubeconfig.
	announce(ctx context.Context, s *starter, kubeconfig []byte) error
	// sleep calls endPods, and sees to it that the release starts no pod until the next start.
	sleep(ctx context.Context, endPods func(context.Context) error) error
	// uninstall removes the release and its Cluster, and calls removeData for the pods and claims that they leave.
	uninstall(ctx context.Context, removeData func(context.Context) error) error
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
	// abandoned says that its VCluster was deleted, and that the provider has long left it as it is.
	abandoned bool
	// stored is set if the built-in installer has the release.
	stored *storedRelease
}

// installer returns the one that the workspace's release belongs to.
func (c *virtual) installer() installer { return c.installerNamed(c.Store.Record.Installer) }

func (c *virtual) installerNamed(name spec.Installer) installer {
	if name == spec.InstallerBuiltIn {
		return builtIn{c.Workspace}
	}
	return provider{c.Workspace}
}

// chooseInstaller returns the installer of a start, from the operator's setting and the workspace's record. The provider
// gets a new cluster only if the operator asks for that, since it destroys all data when its VCluster or Cluster is deleted.
func chooseInstaller(setting spec.Installer, stored record.Record, providerInstalled bool) (spec.Installer, error) {
	switch {
	case stored.Installer == spec.InstallerBuiltIn || setting == spec.InstallerBuiltIn:
		return spec.InstallerBuiltIn, nil
	case setting != spec.InstallerProvider && !stored.Ran():
		return spec.InstallerBuiltIn, nil
	case providerInstalled:
		return spec.InstallerProvider, nil
	case stored.Ran():
		return "", &report.Failure{
			Cause: report.MissingAPI, Object: ProviderKind.Name(), Reason: "the vcluster provider made this workspace's cluster, and its CRD is missing",
			Remedy: "The operator must set --installer builtin, which takes the cluster over with the data that it still has.",
		}
	}
	return "", &report.Failure{
		Cause: report.MissingAPI, Object: ProviderKind.Name(), Reason: "--installer is provider, and the provider's CRD is missing",
		Remedy: "The operator must install Cluster API and its vcluster provider, or set --installer auto.",
	}
}

// findAny finds the release of a workspace whose record is lost. The provider comes first, since it keeps a cluster until its VCluster is gone.
func (c *virtual) findAny(ctx context.Context) (*release, spec.Installer, error) {
	if found, err := (provider{c.Workspace}).find(ctx); err != nil || found != nil {
		return found, "", err
	}
	found, err := builtIn{c.Workspace}.find(ctx)
	return found, spec.InstallerBuiltIn, err
}
