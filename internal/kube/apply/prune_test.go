package apply

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func objectOf(t *testing.T, text string) *kube.Object {
	objects, err := spec.ParseObjects(text)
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

func TestWhatASuccessorHasTakenOverIsNotPruned(t *testing.T) {
	releases := []record.Release{{ReleaseName: spec.ReleaseName{Namespace: "apps", Name: "db"}}}
	for metadata, want := range map[string]bool{
		"":                                     false,
		"labels: {" + spec.LabelPod + ": dev}": true,
		"annotations: {meta.helm.sh/release-namespace: apps, meta.helm.sh/release-name: db}":     true,
		"annotations: {meta.helm.sh/release-namespace: apps, meta.helm.sh/release-name: copied}": false,
	} {
		require.Equal(t, want, isTakenOver(objectOf(t, "---\n{apiVersion: v1, kind: Secret, metadata: {name: a, "+metadata+"}}"), releases), metadata)
	}
}

// The inventory has no client, so any attempt to delete would fail the test.
func TestPruningLeavesDataAndWhatIsStillWanted(t *testing.T) {
	ref := func(target spec.Target, apiVersion, kind string) spec.Ref {
		return spec.Ref{Target: target, APIVersion: apiVersion, Kind: kind, Name: "a"}
	}
	store, unlisted := &record.Store{}, map[spec.Ref]bool{}
	store.Record.List(ref(spec.TargetHost, "v1", "Secret"))
	store.Record.List(ref(spec.TargetCluster, "example.com/v1beta1", "Database"))
	for _, kind := range []string{"PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"} {
		store.Record.List(ref(spec.TargetCluster, "v1", kind))
		unlisted[ref(spec.TargetCluster, "v1", kind)] = true
	}
	inventory := Inventory{Write: Writer{Store: store}, Target: spec.TargetCluster, Report: report.New(report.Discard)}

	gone, failed := inventory.prune(t.Context(), Leaving(store.Record.Listed(spec.TargetCluster), []spec.Ref{ref(spec.TargetCluster, "example.com/v1", "Database")}))
	require.Empty(t, failed)
	require.Equal(t, unlisted, gone)
}
