package workspace_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestWhichChangesEndangerData(t *testing.T) {
	t.Parallel()
	const same = `size = "2Gi"`
	for name, c := range map[string]struct{ volume, vcluster, refusal string }{
		"nothing":                   {volume: same},
		"a volume grows":            {volume: `size = "3Gi"`},
		"the size in another unit":  {volume: `size = "2048Mi"`},
		"a volume shrinks":          {volume: `size = "2G"`, refusal: "has 2Gi and cannot shrink to 2G"},
		"another class":             {volume: same + "\nstorage_class = \"fast\"", refusal: "from storage class (default) to fast"},
		"another access mode":       {volume: same + "\naccess_mode = \"ReadWriteMany\"", refusal: "from ReadWriteOnce to ReadWriteMany"},
		"Kubernetes up a minor":     {volume: same, vcluster: `kubernetes_version = "1.33.4"`},
		"Kubernetes up two minors":  {volume: same, vcluster: `kubernetes_version = "1.34.3"`, refusal: "Start it with 1.33 before 1.34.3"},
		"Kubernetes down a patch":   {volume: same, vcluster: `kubernetes_version = "1.32.0"`, refusal: "a downgrade to 1.32.0"},
		"Kubernetes down a minor":   {volume: same, vcluster: `kubernetes_version = "1.31.9"`, refusal: "a downgrade to 1.31.9"},
		"the chart up":              {volume: same, vcluster: `chart { version = "0.36.1" }`},
		"the chart down a patch":    {volume: same, vcluster: `chart { version = "0.32.0" }`},
		"the chart down a minor":    {volume: same, vcluster: `chart { version = "0.31.3" }`, refusal: "runs chart 0.32.3, and a downgrade to 0.31.3"},
		"another backing store":     {volume: same, vcluster: `values = "controlPlane: {backingStore: {etcd: {deploy: {enabled: true}}}}"`, refusal: "would start empty"},
		"the same store, spelt out": {volume: same, vcluster: `values = "controlPlane: {backingStore: {database: {embedded: {enabled: true}}}}"`},
	} {
		t.Run(name, func(t *testing.T) {
			record := ranWith("0.32.3", "1.32.1")
			record.SetVolume(spec.Volume{Name: "home", Size: resource.MustParse("2Gi"), AccessMode: corev1.ReadWriteOnce})
			main := fmt.Appendf(nil, `
				resource "workspace_cluster" "main" {
				  vcluster {
				    %s
				  }
				}
				resource "workspace_volume" "home" {
				  name = "home"
				  %s
				}`, c.vcluster, c.volume)
			record.AssumeStarted()
			_, diags := startOf{files: fstest.MapFS{"main.tf": {Data: main}}, record: record}.decode(t)
			if c.refusal == "" {
				require.Empty(t, diags)
				return
			}
			require.Len(t, diags, 1)
			require.True(t, diags.HasErrors())
			require.Contains(t, diags[0].Detail, c.refusal)
			require.True(t, workspace.EndangersData(diags[0]))
		})
	}
}
