package workspace_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// decodeOn decodes a cluster and a volume for a workspace, and returns its diagnostics as text.
func decodeOn(t *testing.T, record record.Record, kubernetes, size string) (spec *spec.Spec, refused bool, told string) {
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
	result, diags := config.Evaluate(t.Context(), eval.Input{Types: workspace.Types("1", "", nil)})
	require.Empty(t, diags)
	spec, diags = workspace.Decode(result, workspace.Context{WorkspaceID: "1", Record: record})
	for _, diag := range diags {
		told += diag.Detail
	}
	return spec, diags.HasErrors(), told
}

func TestLastCompletedStartCanBeRepeated(t *testing.T) {
	var stored record.Record
	apply := func(kubernetes, size string) *spec.Spec {
		wanted, refused, told := decodeOn(t, stored, kubernetes, size)
		require.False(t, refused, told)
		ran := record.ControlPlaneFor(wanted.Cluster.VCluster)
		ran.Ran, stored.ControlPlane = true, &ran
		if held, _ := stored.Volume("home"); held.Size.Cmp(resource.MustParse(size)) < 0 {
			stored.SetVolume(spec.Volume{Name: "home", Size: resource.MustParse(size), AccessMode: corev1.ReadWriteOnce})
		}
		return wanted
	}
	stored.CompleteStart(apply("1.33.4", "2Gi"))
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
		spec, refused, told := decodeOn(t, stored, c.kubernetes, c.size)
		require.Equal(t, c.refused, refused, c)
		require.Contains(t, told, c.told)
		require.True(t, refused || spec.Cluster.VCluster.KubernetesVersion == "1.34.3", "the cluster never goes down")
	}

	stored.CompleteStart(apply("1.33.4", "2Gi"))
	stored.CompleteStart(apply("1.33.4", "2Gi"))
	stored.CompleteStart(apply("1.34.3", "4Gi"))
	_, _, told := decodeOn(t, stored, "1.33.4", "2Gi")
	require.Contains(t, told, "downgrade to 1.33.4")
	require.Contains(t, told, "cannot shrink to 2Gi")
}
