package operate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/cluster/fleet"
	"github.com/coder-vcluster/provisionerd/internal/cluster/vcluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	installerCheck = "installer"
	providerRisk   = "and destroys a workspace's data if its VCluster or Cluster is deleted"
)

// checkInstaller checks what the installer of new vclusters needs, and says whether that is the built-in one.
func checkInstaller(ctx context.Context, host *kube.Client, options fleet.Options, chartRepos []string) (_ []Check, builtIn bool) {
	provider := checkServed(ctx, host, "vcluster provider", vcluster.ProviderKind.GroupVersionKind().GroupKind(), installProviders, "v1alpha1")
	core := checkServed(ctx, host, "Cluster API", schema.GroupKind{Group: clusterapi.Group, Kind: "Cluster"}, installProviders, "v1beta2", "v1beta1")
	sets := checkServed(ctx, host, "ClusterResourceSet", schema.GroupKind{Group: clusterapi.AddonsGroup, Kind: "ClusterResourceSet"}, installProviders, "v1beta2", "v1beta1")
	if options.Installer == spec.InstallerProvider {
		chosen := check(installerCheck, Warning, "the vcluster provider installs new clusters, %s", providerRisk).
			mend("Set --installer builtin, which also takes each of its workspaces over at the next start; see docs/clusters.md.")
		return slices.Concat([]Check{chosen, core, sets, provider}, checkControllers(ctx, host, true)), false
	}

	checks := []Check{check(installerCheck, OK, "the provisioner installs new clusters itself"), checkChart(ctx, options.Charts, chartRepos)}
	withProvider := options.Installer != spec.InstallerBuiltIn && provider.Status == OK
	if withProvider {
		checks = append(checks, check(provider.Name, Warning, "it keeps the workspaces that it has made, %s", providerRisk).
			mend("`kubectl get vclusters.infrastructure.cluster.x-k8s.io --all-namespaces` lists them. Set --installer builtin, which takes each over at its next start; see docs/clusters.md."))
	}
	if core.Status != OK {
		return append(checks, check(core.Name, OK, "it is not installed, and only templates with a cluster_api block need it")), true
	}
	backing := checkServed(ctx, host, "WorkspaceCluster", vcluster.WorkspaceClusterKind.GroupVersionKind().GroupKind(), "Install or upgrade the Helm chart, which has its CRD.", "v1alpha1")
	sets.Remedy = ""
	for _, optional := range []Check{core, sets, backing} {
		if optional.Status == Failed {
			optional.Status, optional.Detail = Warning, optional.Detail+", so workspaces are no Clusters, and the provisioner delivers their agents"
		}
		checks = append(checks, optional)
	}
	return append(checks, checkControllers(ctx, host, withProvider)...), true
}

func checkServed(ctx context.Context, host *kube.Client, name string, kind schema.GroupKind, remedy string, versions ...string) Check {
	version, err := host.FirstServed(ctx, kind, versions...)
	switch {
	case errors.Is(err, kube.ErrNotServed):
		return check(name, Failed, "%s is not served in %s", kind, strings.Join(versions, " or ")).mend("%s", remedy)
	case err != nil:
		return check(name, Failed, "%v", err)
	}
	return check(name, OK, "%s is served in %s", kind, version)
}

// checkChart gets the chart of a template that names none. It only warns, since templates may name others.
func checkChart(ctx context.Context, charts helmchart.Repositories, allowed []string) Check {
	const name = "chart"
	chart := spec.Chart{Repo: spec.DefaultChartRepo, Name: spec.DefaultChartName, Version: spec.DefaultChartVersion}
	if len(allowed) > 0 {
		chart.Repo = allowed[0]
	}
	var uncached error
	switch _, err := charts.Get(ctx, chart, func(err error) { uncached = err }); {
	case err != nil:
		return check(name, Warning, "%s cannot be had: %v", chart, err).
			mend("Give the provisioner a route, a login or a CA for that repository, or name a mirror in the templates; see docs/clusters.md.")
	case uncached != nil:
		return check(name, Warning, "%s cannot be cached: %v", chart, uncached).mend("Set --chart-cache to a folder that the provisioner can write.")
	}
	return check(name, OK, "%s can be had", chart)
}
