package apply

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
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
