package workspace_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"testing"
	"testing/fstest"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/cluster/vcluster"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/coder"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const testWorkspaceID = "11111111-1111-1111-1111-111111111111"

// startOf is one start of a template, for a new workspace unless record is set.
type startOf struct {
	files                 fs.FS
	variables, parameters map[string]string
	record                record.Record
}

func (s startOf) decode(t *testing.T) (*spec.Spec, hcl.Diagnostics) {
	req := &proto.PlanRequest{Metadata: &proto.Metadata{WorkspaceId: testWorkspaceID, CoderUrl: "https://coder.example.com"}}
	for name, value := range s.parameters {
		req.RichParameterValues = append(req.RichParameterValues, &proto.RichParameterValue{Name: name, Value: value})
	}
	config, diags := eval.Load(t.Context(), s.files, nil)
	require.Empty(t, diags)
	types := coder.Types(req, func() string { return "" })
	maps.Copy(types, workspace.Types(testWorkspaceID, "", nil))
	result, diags := config.Evaluate(t.Context(), eval.Input{Types: types, Variables: s.variables})
	require.Empty(t, diags)
	return workspace.Decode(result, workspace.Context{WorkspaceID: testWorkspaceID, Record: s.record})
}

func clusterWith(body string) fs.FS {
	return fstest.MapFS{"main.tf": {Data: []byte("resource \"workspace_cluster\" \"main\" {\n" + body + "\n}\n")}}
}

func defaultTemplate() fs.FS { return os.DirFS("../../../../templates/vcluster") }

func ranWith(chart, kubernetes string) record.Record {
	home := spec.Home{Kind: spec.KindVCluster, Namespace: spec.HostNamespace(testWorkspaceID), ClusterID: testWorkspaceID}
	return record.Record{Home: home, ControlPlane: &record.ControlPlane{
		KubernetesVersion: kubernetes, Store: "database.embedded", Ran: true,
		Chart: spec.Chart{Repo: "https://charts.loft.sh", Name: "vcluster", Version: chart},
	}}
}

func TestDefaultValuesFitTheChart(t *testing.T) {
	t.Parallel()
	for version, needsRules := range map[string]bool{
		"0.31.0": true, "0.31.3": true, "0.32.3": true, "0.33.4": true, "0.34.7": true, "0.35.3": true,
		"0.36.0": false, "v0.36.1": false, "0.37.0-rc.1": false,
		"1.40.0": true, // a repackaged chart, whose values must stay as they are
	} {
		wanted, diags := startOf{files: clusterWith(fmt.Sprintf("vcluster {\nchart { version = %q }\n}", version))}.decode(t)
		require.Empty(t, diags, version)
		values, err := spec.ParseValues(vcluster.HelmValues(render.Renderer{Spec: wanted}))
		require.NoError(t, err)
		if needsRules {
			require.Equal(t, map[string]any{"enabled": false}, values.Get("rbac.enableVolumeSnapshotRules"), version)
		} else {
			require.Nil(t, values.Get("rbac.enableVolumeSnapshotRules"), version)
		}
	}
}

func TestWhichChartAClusterGets(t *testing.T) {
	t.Parallel()
	const snapshots = `values = "sync: {toHost: {volumeSnapshots: {enabled: true}}}"`
	for name, c := range map[string]struct {
		vcluster         string
		record           record.Record
		want             string
		warning, refusal string
	}{
		"a new cluster":                {want: "0.36.1"},
		"an existing cluster":          {record: ranWith("0.31.3", "1.34.3"), want: "0.31.3"},
		"an upgrade that is asked for": {vcluster: `chart { version = "0.36.1" }`, record: ranWith("0.31.3", "1.34.3"), want: "0.36.1"},

		"a removed value, new cluster":   {vcluster: snapshots, refusal: "Chart 0.36.1 refuses sync.toHost.volumeSnapshots"},
		"a removed value, older cluster": {vcluster: snapshots, record: ranWith("0.35.3", "1.34.3"), want: "0.35.3"},
		"a removed value, newer cluster": {vcluster: snapshots, record: ranWith("0.36.1", "1.34.3"), refusal: "Chart 0.36.1 refuses sync.toHost.volumeSnapshots"},
		"a removed value, pinned chart":  {vcluster: "values = \"sleepMode: {}\"\nchart { version = \"0.32.0\" }", refusal: "Chart 0.32.0 refuses sleepMode"},

		"an old chart":                  {vcluster: `chart { version = "0.30.4" }`, want: "0.30.4", warning: "fit charts from 0.31 on"},
		"Kubernetes that fits":          {vcluster: `kubernetes_version = "1.36.0"`, want: "0.36.1"},
		"Kubernetes ahead of its chart": {vcluster: `kubernetes_version = "1.35.0"`, record: ranWith("0.31.3", "1.34.3"), want: "0.31.3", warning: "up to 1.34"},
	} {
		t.Run(name, func(t *testing.T) {
			spec, diags := startOf{files: clusterWith("vcluster {\n" + c.vcluster + "\n}"), record: c.record}.decode(t)
			if c.refusal != "" {
				require.True(t, diags.HasErrors())
				require.ErrorContains(t, diags, c.refusal)
				return
			}
			require.False(t, diags.HasErrors(), diags)
			require.Equal(t, c.want, spec.Cluster.VCluster.Chart.Version)
			if c.warning == "" {
				require.Empty(t, diags)
			} else {
				require.ErrorContains(t, diags, c.warning)
			}
		})
	}
}

func TestDefaultTemplateFitsNewAndExistingClusters(t *testing.T) {
	t.Parallel()
	// Workspaces hold these values, and Coder refuses one that is no longer an option.
	for _, kubernetes := range []string{"1.34.3", "1.33.4", "1.32.1"} {
		start := startOf{files: defaultTemplate(), parameters: map[string]string{"kubernetes_version": kubernetes}}
		spec, diags := start.decode(t)
		require.Empty(t, diags)
		require.Empty(t, spec.Cluster.VCluster.HostWarning("1.36.0"))

		start.record = ranWith("0.31.3", kubernetes)
		spec, diags = start.decode(t)
		require.Empty(t, diags)
		require.Equal(t, start.record.ControlPlane.Chart, spec.Cluster.VCluster.Chart)
		require.Equal(t, kubernetes, spec.Cluster.VCluster.KubernetesVersion)

		start.variables = map[string]string{"chart_version": "0.36.1"}
		spec, diags = start.decode(t)
		require.Empty(t, diags)
		require.Equal(t, "0.36.1", spec.Cluster.VCluster.Chart.Version)
	}
}

func TestOldClusterOnANewHostIsWarnedOf(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		chart, kubernetes, host string
		warned                  bool
	}{
		{"0.31.3", "1.33.4", "1.34.3", true},
		{"0.35.2", "1.32.1", "1.35.1-eks-3025e55", true},
		{"0.36.0", "1.33.4", "1.34.0+k3s1", true},
		{"0.35.3", "1.33.4", "1.34.3", false},
		{"0.36.1", "1.33.4", "1.34.3", false},
		{"0.31.3", "1.34.3", "1.35.0", false},
		{"0.31.3", "1.32.1", "1.33.4", false},
		{"0.31.3", "1.32.1", "", false},
	} {
		vcluster := spec.VCluster{KubernetesVersion: c.kubernetes, Chart: spec.Chart{Version: c.chart}}
		require.Equal(t, c.warned, vcluster.HostWarning(c.host) != "", c)
	}
}

func TestDefaultTemplateExposesByIngressOrGateway(t *testing.T) {
	t.Parallel()
	exposure := func(variables map[string]string) *spec.Expose {
		spec, diags := startOf{files: defaultTemplate(), variables: variables}.decode(t)
		require.Empty(t, diags)
		return spec.Cluster.Expose
	}
	require.Nil(t, exposure(nil))
	require.Equal(t, spec.Ingress, exposure(map[string]string{"cluster_domain": "example.com"}).Type)
	for text, want := range map[string]spec.Gateway{
		"gateways/edge":     {Namespace: "gateways", Name: "edge"},
		"gateways/edge/tls": {Namespace: "gateways", Name: "edge", Listener: "tls"},
	} {
		expose := exposure(map[string]string{"cluster_domain": "example.com", "gateway": text})
		require.Equal(t, spec.TLSRoute, expose.Type)
		require.Equal(t, want, expose.Gateway)
	}
}
