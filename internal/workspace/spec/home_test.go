package spec

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A workspace whose names changed would no longer find its record, its cluster or its volumes.
func TestAWorkspaceKeepsItsNames(t *testing.T) {
	t.Parallel()
	type names struct{ record, cluster, innerNamespace string }
	for home, want := range map[Home]names{
		{Kind: KindVCluster, Namespace: "coder-id"}:   {"provisionerd", "workspace", "coder"},
		{Kind: KindClusterAPI, Namespace: "coder-id"}: {"provisionerd", "coder-id", "coder"},
		{Kind: KindClusterAPI, Namespace: "clusters"}: {"provisionerd-id", "coder-id", "coder"},
		{Kind: KindExisting, Namespace: "coder-id"}:   {"provisionerd", "workspace", "workspace-id"},
		{Kind: KindImported}:                          {"provisionerd", "workspace", "workspace-id"},
	} {
		home.ClusterID = "id"
		layout := Layout{WorkspaceID: "id", Home: home}
		require.Equal(t, want, names{layout.HostName(RecordSecret), layout.ClusterName(), layout.InnerNamespace()}, home)
	}
}

// A delete removes a namespace that is not shared, with all that is in it.
func TestEveryNamespaceButTheWorkspacesOwnIsShared(t *testing.T) {
	t.Parallel()
	for namespace, want := range map[string]bool{"coder-id": false, "clusters": true, "coder-other": true} {
		require.Equal(t, want, Layout{WorkspaceID: "id", Home: Home{Namespace: namespace, ClusterID: "id"}}.Shared(), namespace)
	}
}

func TestOnlyTheWorkspacesIDMarksAnObjectAsItsOwn(t *testing.T) {
	t.Parallel()
	layout := Layout{WorkspaceID: "id"}
	require.True(t, layout.Owns(&metav1.ObjectMeta{Labels: map[string]string{"com.coder.workspace.id": "id"}}))
	require.False(t, layout.Owns(&metav1.ObjectMeta{Labels: Labels("other")}))
	require.False(t, layout.Owns(&metav1.ObjectMeta{}))
}

func TestAClusterKeepsItsNamespaceAndItsObjectsWhenItGetsAWorkspace(t *testing.T) {
	t.Parallel()
	spare := Layout{Home: Home{ClusterID: "cluster", Namespace: "coder-cluster"}}
	taken := Layout{WorkspaceID: "id", Home: spare.Home}
	made := &metav1.ObjectMeta{Labels: Labels(spare.LabelID())}
	require.True(t, spare.Owns(made) && taken.Owns(made) && taken.MadeAhead())
	require.False(t, spare.HasWorkspace() || spare.Shared() || taken.Shared() || spare.Owns(&metav1.ObjectMeta{}))
	require.Equal(t, "id", taken.LabelID())
}
