package converge

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// onHost takes stock of claims such as "data-workspace-0", "app/db:pending" or "coder/home:deleting".
// One with a namespace is vcluster's copy of a claim in the cluster.
func onHost(list string) heldClaims {
	var objects []*corev1.PersistentVolumeClaim
	for entry := range strings.FieldsSeq(list) {
		name, state, _ := strings.Cut(entry, ":")
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if namespace, inner, synced := strings.Cut(name, "/"); synced {
			claim.Name = inner + "-x-" + namespace + "-x-workspace"
			claim.Labels = map[string]string{workspace.LabelSynced: workspace.ClusterName}
			claim.Annotations = map[string]string{annotationInnerNamespace: namespace, annotationInnerName: inner}
		}
		if state != "pending" {
			claim.Spec.VolumeName = "volume"
		}
		if state == "deleting" {
			claim.DeletionTimestamp = new(metav1.Now())
		}
		objects = append(objects, claim)
	}
	return claimsOnHost(objects)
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
		require.Equal(t, want, onHost(claims).withData().String(), claims)
	}
}

func TestEmptyControlPlaneIsRefusedBesideData(t *testing.T) {
	const embedded, etcd, external = workspace.ClusterName, workspace.EtcdName, ""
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
		err := checkStore(onHost(c.claims), c.store, "host")
		if c.endangered == "" {
			require.NoError(t, err, c)
		} else {
			require.ErrorContains(t, err, "would delete the claims "+c.endangered, c)
		}
	}
}

func TestOnlyADisposableClusterIsDiscardedWithItsClaims(t *testing.T) {
	require.Empty(t, claimsAgainstDiscard(true, onHost("data-workspace-0 default/db")))
	require.Len(t, claimsAgainstDiscard(false, onHost("data-workspace-0 default/db default/new:pending")), 2)

	began := time.Date(2026, 1, 2, 3, 4, 5, 600_000_000, time.UTC)
	for age, want := range map[time.Duration]bool{0: true, -time.Minute: true, time.Minute: false} {
		cluster := &metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(began.Add(-age).Truncate(time.Second))}
		require.Equal(t, want, madeByLastBuild(cluster, workspace.Holder{Began: began}), age)
		require.False(t, madeByLastBuild(cluster, workspace.Holder{}))
	}
}

func objectOf(t *testing.T, text string) *kube.Object {
	objects, err := workspace.ParseObjects(text)
	require.NoError(t, err)
	return objects[0]
}

func TestOnlyWhatHoldsNoDataIsReplaced(t *testing.T) {
	for text, want := range map[string]bool{
		"apiVersion: batch/v1, kind: Job, metadata: {name: a}":                                        true,
		"apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}":                                 true,
		"apiVersion: v1, kind: Service, metadata: {name: a}":                                          true,
		"apiVersion: v1, kind: Secret, metadata: {name: a, managedFields: [{manager: provisionerd}]}": true,
		"apiVersion: v1, kind: Secret, metadata: {name: a, managedFields: [{manager: kubectl}]}":      false,
		"apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}":                            false,
		"apiVersion: v1, kind: Namespace, metadata: {name: a}":                                        false,
		"apiVersion: v1, kind: ServiceAccount, metadata: {name: default}":                             false,
		"apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}":    false,
		"apiVersion: example.com/v1, kind: Database, metadata: {name: a}":                             false,
	} {
		require.Equal(t, want, replaceable(objectOf(t, "---\n{"+text+"}")), text)
	}
}

func TestClustersDifferOnlyIfBothAreKnown(t *testing.T) {
	for pair, want := range map[[2]string]bool{{"a", "b"}: true, {"a", "a"}: false, {"", "b"}: false, {"a", ""}: false} {
		require.Equal(t, want, isAnother(pair[0], pair[1]), pair)
	}
}
