package capi

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestOnlyANewVersionIsAnUpgrade(t *testing.T) {
	t.Parallel()
	running := spec.Values{"topology": map[string]any{"version": "v1.33.4"}}
	for version, want := range map[string]string{"v1.33.4": "", "1.33.4": "", "v1.34.1": "Kubernetes goes from 1.33.4 to 1.34.1"} {
		require.Equal(t, want, upgrade(running, spec.Values{"topology": map[string]any{"version": version}}), version)
	}
	require.Empty(t, upgrade(running, spec.Values{}))
}

func TestAStartMakesAClusterOnlyWhereNoneWillBe(t *testing.T) {
	t.Parallel()
	wanted := &spec.Spec{Cluster: spec.Cluster{ClusterAPI: spec.ClusterAPI{Version: "v1beta2", Spec: spec.Values{}}}}
	s := &cluster.Start{Spec: wanted, Render: render.Renderer{Spec: wanted, Build: spec.Build{Layout: spec.Layout{WorkspaceID: "id"}}}}
	live := func(owner string, deleted *metav1.Time) *kube.Object {
		object := &kube.Object{}
		object.SetLabels(spec.Labels(owner))
		object.SetDeletionTimestamp(deleted)
		return object
	}
	for name, c := range map[string]struct {
		live                  *kube.Object
		isNew, waits, refused bool
	}{
		"none":            {isNew: true},
		"in place":        {live: live("id", nil)},
		"being deleted":   {live: live("id", new(metav1.Now())), isNew: true, waits: true},
		"somebody else's": {live: live("other", nil), refused: true},
	} {
		d := decideStart(s, c.live)
		_, waits := d.Actions[0].(awaitDeletion)
		require.Equal(t, []bool{c.isNew, c.waits, c.refused}, []bool{d.New, waits, d.Refusal != nil}, name)
	}
}
