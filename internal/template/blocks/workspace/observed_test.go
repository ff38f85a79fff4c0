package workspace_test

import (
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/std"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// recordWithoutArguments is format 1 as it was before starts stored their
// arguments. A stop under a refused version has kept the wrong access mode.
const recordWithoutArguments = `{
	"format": 1,
	"home": {"kind": "vcluster", "namespace": "coder-1"},
	"control_plane": {"kubernetes_version": "1.34.1", "chart": {"repo": "https://charts.loft.sh", "name": "vcluster", "version": "0.31.3"}, "store": "STORE", "ran": true},
	"volumes": [{"name": "home", "size": "2Gi", "access_mode": "ReadWriteOnce"}, {"name": "data", "size": "1Gi", "storage_class": "slow", "access_mode": "ReadWriteOnce"}],
	"memory": {
		"random_string.a": {"inputs": "0123", "value": "remembered"},
		"workspace_volume.data ignore_changes": {"access_mode": {"value": {"value": "ReadWriteMany", "type": "string"}}}
	}
}`

func TestIgnoreChangesReadsARecordWithoutArguments(t *testing.T) {
	stored, err := record.Parse([]byte(recordWithoutArguments), "1")
	require.NoError(t, err)
	decode := func(lifecycle string) (*eval.Result, *spec.Spec, string) {
		main := strings.NewReplacer(";", "\n", "LIFECYCLE", lifecycle).Replace(`
			resource "workspace_cluster" "a" {;vcluster {;kubernetes_version = "1.33.0";chart { version = "0.32.0" };};LIFECYCLE;}
			resource "workspace_volume" "home" {;name = "home";size = "1Gi";storage_class = "fast";LIFECYCLE;}
			resource "workspace_volume" "data" {;name = "data";size = "1024Mi";access_mode = "ReadWriteMany";LIFECYCLE;}
			resource "workspace_volume" "new" {;name = "new";size = "3Gi";storage_class = "fast";LIFECYCLE;}
			resource "random_string" "a" {;length = 10;keepers = { a = "changed" };LIFECYCLE;}
			output "generated" { value = random_string.a.result }`)
		config, diags := eval.Load(t.Context(), fstest.MapFS{"main.tf": {Data: []byte(main)}}, nil)
		require.Empty(t, diags)
		types := workspace.Types("1", "", nil)
		maps.Copy(types, std.Types())
		result, diags := config.Evaluate(t.Context(), eval.Input{Types: types, Memory: stored.Memory, Observed: func(blockType string, config cty.Value) map[string]cty.Value {
			return workspace.Observed(stored, blockType, config)
		}})
		require.Empty(t, diags)
		spec, diags := workspace.Decode(result, workspace.Context{WorkspaceID: "1", Record: stored})
		var refused string
		for _, diag := range diags {
			if workspace.EndangersData(diag) {
				refused += diag.Detail + "\n"
			}
		}
		return result, spec, refused
	}

	result, spec, refused := decode("")
	for _, want := range []string{"downgrade", "cannot shrink", "storage class", "access mode"} {
		require.Contains(t, refused, want)
	}
	require.NotEqual(t, "remembered", result.Outputs["generated"].AsString())
	stored.ControlPlane.Store = record.ControlPlaneFor(spec.Cluster.VCluster).Store

	result, spec, refused = decode("lifecycle { ignore_changes = all }")
	require.Empty(t, refused)
	require.Equal(t, "remembered", result.Outputs["generated"].AsString())
	require.Equal(t, "1.34.1", spec.Cluster.VCluster.KubernetesVersion)
	require.Equal(t, "0.31.3", spec.Cluster.VCluster.Chart.Version)
	volumes := map[string]string{}
	for _, volume := range spec.Volumes {
		volumes[volume.Name] = volume.Size.String() + " " + volume.StorageClass + " " + string(volume.AccessMode)
	}
	require.Equal(t, map[string]string{"home": "2Gi  ReadWriteOnce", "data": "1Gi slow ReadWriteOnce", "new": "3Gi fast ReadWriteOnce"}, volumes)
}
