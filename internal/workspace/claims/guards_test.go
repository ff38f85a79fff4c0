package claims

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// onHost takes stock of claims such as "data-workspace-0", "app/db:pending" or "coder/home:deleting".
// One with a namespace is vcluster's copy of a claim in the cluster.
func onHost(list string) Inventory {
	var objects []*corev1.PersistentVolumeClaim
	for entry := range strings.FieldsSeq(list) {
		name, state, _ := strings.Cut(entry, ":")
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if namespace, inner, synced := strings.Cut(name, "/"); synced {
			claim.Name = inner + "-x-" + namespace + "-x-workspace"
			claim.Labels = map[string]string{spec.LabelSynced: spec.ClusterName}
			claim.Annotations = map[string]string{AnnotationInnerNamespace: namespace, annotationInnerName: inner}
		}
		if state != "pending" {
			claim.Spec.VolumeName = "volume"
		}
		if state == "deleting" {
			claim.DeletionTimestamp = new(metav1.Now())
		}
		objects = append(objects, claim)
	}
	return OnHost(objects)
}

func TestInventoryCountsWhatTheClusterHolds(t *testing.T) {
	for claims, want := range map[string]string{
		"coder/home default/db":                              "coder/home, default/db",
		"data-workspace-0 data-workspace-etcd-2":             "the control plane's data-workspace-0, the control plane's data-workspace-etcd-2",
		"default/data-workspace-0":                           "default/data-workspace-0",
		"operators-own data-workspace-backup":                "",
		"a/new:pending a/old:deleting":                       "",
		"a/1 a/2 a/3 a/4 a/5 a/6 a/7 a/8 a/9 a/10 a/11 a/12": "a/1, a/2, a/3, a/4, a/5, a/6, a/7, a/8, a/9, a/10, and 2 more",
	} {
		require.Equal(t, want, onHost(claims).WithData().String(), claims)
	}
}

func TestEmptyControlPlaneIsRefusedBesideData(t *testing.T) {
	const embedded, etcd, external = spec.ClusterName, spec.EtcdName, ""
	for _, c := range []struct{ store, claims, endangered string }{
		{embedded, "", ""},
		{embedded, "data-workspace-0 coder/home", ""},
		{embedded, "coder/home", "coder/home"},
		{embedded, "default/db", "default/db"},
		{embedded, "data-workspace-0:deleting default/db", "default/db"},
		{embedded, "default/db:pending", ""},
		{embedded, "default/data-workspace-0", "default/data-workspace-0"},
		{etcd, "data-workspace-0 default/db", "default/db"},
		{etcd, "data-workspace-etcd-0 default/db", ""},
		{external, "default/db", ""},
	} {
		err := CheckStore(onHost(c.claims), c.store, "host")
		if c.endangered == "" {
			require.NoError(t, err, c)
		} else {
			require.ErrorContains(t, err, "would delete the claims "+c.endangered, c)
		}
	}
}

func TestTheStoreIsLostWithItsLastClaim(t *testing.T) {
	for _, c := range []struct {
		store, claims string
		want          bool
	}{
		{spec.ClusterName, "data-workspace-0", false},
		{spec.ClusterName, "", true},
		{spec.ClusterName, "data-workspace-0:deleting", true},
		{spec.ClusterName, "data-workspace-etcd-0", true},
		{spec.EtcdName, "data-workspace-etcd-0:deleting data-workspace-etcd-1", false},
		{"", "", false},
	} {
		require.Equal(t, c.want, StoreLost(onHost(c.claims), c.store), c)
	}
}

func TestAClusterWithAWorkloadsDataIsNeverTakenForUnbound(t *testing.T) {
	for claims, want := range map[string]bool{
		"data-workspace-0:pending":                    true,
		"data-workspace-0:pending coder/home:pending": true,
		"data-workspace-0:pending coder/home":         false,
		"data-workspace-0 coder/home:pending":         false,
		"":                                            false,
	} {
		require.Equal(t, want, NeverBound(onHost(claims)), claims)
	}
}
