package workspace_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// decodeOn decodes a cluster and a volume for a workspace, and returns its diagnostics as text.
func decodeOn(t *testing.T, record workspace.Record, kubernetes, size string) (spec *workspace.Spec, refused bool, told string) {
	main := fmt.Sprintf(`
		resource "workspace_cluster" "a" {
		  vcluster { kubernetes_version = %q }
		}
		resource "workspace_volume" "home" {
		  name = "home"
		  size = %q
		}`, kubernetes, size)
	config, diags := eval.Load(t.Context(), fstest.MapFS{"main.tf": {Data: []byte(main)}}, nil)
	require.Empty(t, diags)
	result, diags := config.Evaluate(t.Context(), eval.Input{Types: workspace.Types("1", nil)})
	require.Empty(t, diags)
	spec, diags = workspace.Decode(result, workspace.Context{WorkspaceID: "1", Record: record})
	for _, diag := range diags {
		told += diag.Detail
	}
	return spec, diags.HasErrors(), told
}

func TestLastCompletedStartCanBeRepeated(t *testing.T) {
	var record workspace.Record
	apply := func(kubernetes, size string) *workspace.Spec {
		spec, refused, told := decodeOn(t, record, kubernetes, size)
		require.False(t, refused, told)
		ran := spec.Cluster.VCluster.ControlPlane()
		ran.Ran, record.ControlPlane = true, &ran
		if held, _ := record.Volume("home"); held.Size.Cmp(resource.MustParse(size)) < 0 {
			record.SetVolume(workspace.Volume{Name: "home", Size: resource.MustParse(size), AccessMode: corev1.ReadWriteOnce})
		}
		return spec
	}
	record.CompleteStart(apply("1.33.4", "2Gi"))
	apply("1.34.3", "4Gi") // This start fails after it has upgraded the cluster and grown the volume.

	for _, c := range []struct {
		kubernetes, size, told string
		refused                bool
	}{
		{"1.34.3", "4Gi", "", false},
		{"1.34.3", "3Gi", "", false},
		{"1.33.4", "2Gi", "A start that failed has upgraded Kubernetes to 1.34.3", false},
		{"1.33.1", "2Gi", "downgrade to 1.33.1", true},
		{"1.34.3", "1Gi", "cannot shrink to 1Gi", true},
	} {
		spec, refused, told := decodeOn(t, record, c.kubernetes, c.size)
		require.Equal(t, c.refused, refused, c)
		require.Contains(t, told, c.told)
		require.True(t, refused || spec.Cluster.VCluster.KubernetesVersion == "1.34.3", "the cluster never goes down")
	}

	record.CompleteStart(apply("1.33.4", "2Gi"))
	record.CompleteStart(apply("1.33.4", "2Gi"))
	record.CompleteStart(apply("1.34.3", "4Gi"))
	_, _, told := decodeOn(t, record, "1.33.4", "2Gi")
	require.Contains(t, told, "downgrade to 1.33.4")
	require.Contains(t, told, "cannot shrink to 2Gi")
}
