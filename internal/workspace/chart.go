package workspace

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	defaultKubernetesVersion = "1.34.3"
	defaultChartRepo         = "https://charts.loft.sh"
	defaultChartName         = "vcluster"
	defaultChartVersion      = "0.36.1"
	// oldestChartVersion is the oldest chart that the default values are known to fit.
	oldestChartVersion = "0.31.3"
)

// removedValue is a Helm value that vcluster's chart refuses from one minor version on.
type removedValue struct {
	path  string
	since uint
}

const snapshotRulesPath = "rbac.enableVolumeSnapshotRules"

// removedValues comes from each chart's values.schema.json and templates/_validate.tpl.
var removedValues = []removedValue{
	{"external", 32},
	{"sleepMode", 32},
	{"controlPlane.distro.k3s", 33},
	{"deploy.volumeSnapshotController", 36},
	{snapshotRulesPath, 36},
	{"sync.fromHost.volumeSnapshotClasses", 36},
	{"sync.toHost.volumeSnapshotContents", 36},
	{"sync.toHost.volumeSnapshots", 36},
}

// newestKubernetes holds, for each minor version of the chart, the newest minor
// version of Kubernetes that vcluster supports with it.
var newestKubernetes = map[uint]uint{31: 34, 32: 35, 33: 35, 34: 35, 35: 36, 36: 36}

// minor returns the chart's minor version. All of vcluster's are 0.x, so ok is
// false for a repackaged chart that counts its own versions.
func (c Chart) minor() (minor uint, ok bool) {
	parsed := version.MustParseSemantic(c.Version)
	return parsed.Minor(), parsed.Major() == 0
}

// refuses says whether the chart has dropped the value at a path.
func (c Chart) refuses(path string) bool {
	minor, ok := c.minor()
	return ok && slices.ContainsFunc(removedValues, func(r removedValue) bool { return r.path == path && minor >= r.since })
}

// refusedBy returns those of the values that a chart has dropped.
func (v Values) refusedBy(chart Chart) []removedValue {
	return slices.DeleteFunc(slices.Clone(removedValues), func(r removedValue) bool {
		return v.get(r.path) == nil || !chart.refuses(r.path)
	})
}

// decodeChart reads a vcluster block's chart. What the template leaves open stays as recorded.
func decodeChart(vcluster body, recorded Chart, values Values, allowedRepos []string) Chart {
	b := vcluster.block("chart")
	chart := Chart{
		Repo:    cmp.Or(b.text("repo"), recorded.Repo, defaultChartRepo),
		Name:    cmp.Or(b.text("name"), recorded.Name, defaultChartName),
		Version: fullVersion(b, "version", recorded.Version, defaultChartVersion),
	}
	checkChartSource(b, chart, allowedRepos)

	// A template that was written for an older default goes on making clusters.
	if refused := values.refusedBy(chart); len(refused) > 0 && b.text("version") == "" && recorded.Version == "" {
		chart.Version = oldestChartVersion
		vcluster.warn("values", "Values for an older chart", "Chart 0.%d removed %s, so new clusters get chart %s and not %s. Remove that value, or set the chart's version.",
			refused[0].since, refused[0].path, oldestChartVersion, defaultChartVersion)
	}
	for _, refused := range values.refusedBy(chart) {
		vcluster.invalid("values", "Chart %s refuses %s, which was removed in 0.%d. Remove that value.", chart.Version, refused.path, refused.since)
	}
	return chart
}

func checkChartSource(b body, chart Chart, allowed []string) {
	repo, err := url.Parse(chart.Repo)
	switch {
	case err != nil || repo.Host == "":
		b.invalid("repo", "This is not a URL. Write one such as %q.", defaultChartRepo)
	case repo.User != nil:
		b.invalid("repo", "The URL holds credentials, which the VCluster object would show. Use a repository that the provider can read without them.")
	case len(allowed) > 0 && !slices.ContainsFunc(allowed, func(a string) bool {
		return strings.TrimSuffix(a, "/") == strings.TrimSuffix(chart.Repo, "/")
	}):
		b.invalid("repo", "The operator does not allow charts from %s. Use one of %q, or ask for it to be added to --chart-repos.", chart.Repo, allowed)
	}
	// Helm takes a name with a slash for a URL or path, and then ignores the repository.
	b.valid("name", chart.Name, validation.IsDNS1123Subdomain(chart.Name))
}

// checkVersions warns of versions that nobody supports. They are not refused, since some do run.
func checkVersions(b body, vcluster VCluster) {
	minor, ok := vcluster.Chart.minor()
	if !ok {
		return
	}
	if oldest := version.MustParseSemantic(oldestChartVersion).Minor(); minor < oldest {
		b.block("chart").warn("version", "Unsupported chart", "The default Helm values fit charts from 0.%d on, and %s may refuse them. Use %s.",
			oldest, vcluster.Chart.Version, defaultChartVersion)
	}
	if newest, known := newestKubernetes[minor]; known && version.MustParseSemantic(vcluster.KubernetesVersion).Minor() > newest {
		b.warn("kubernetes_version", "Unsupported Kubernetes version", "Chart %s supports Kubernetes up to 1.%d, and %s may not start. Use an older one, or a newer chart.",
			vcluster.Chart.Version, newest, vcluster.KubernetesVersion)
	}
}

// BreaksOnNewerHosts says whether the control plane has vcluster's bug 3578: from
// Kubernetes 1.34 on the host adds a field to a pod's conditions that an older
// cluster drops, and the syncer then writes Ready=False back for ever.
func (v VCluster) BreaksOnNewerHosts() bool {
	chart := version.MustParseSemantic(v.Chart.Version)
	mended := chart.AtLeast(version.MustParseSemantic("0.36.1")) || chart.Minor() == 35 && chart.Patch() >= 3
	return !mended && version.MustParseSemantic(v.KubernetesVersion).Minor() < 34
}

// HostWarning returns what goes wrong on a management cluster of this version, or nothing.
func (v VCluster) HostWarning(hostVersion string) string {
	host, err := version.ParseGeneric(hostVersion)
	if err != nil || host.Minor() < 34 || !v.BreaksOnNewerHosts() {
		return ""
	}
	return fmt.Sprintf("With chart %s, pods of a Kubernetes %s cluster can stay at Ready=False on a management cluster of version %s. "+
		"Set the chart's version to %s in the template, or move the workspace up to Kubernetes 1.34.",
		v.Chart.Version, v.KubernetesVersion, hostVersion, defaultChartVersion)
}
