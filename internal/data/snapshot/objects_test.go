package snapshot

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func names(objects []*kube.Object) (all []string) {
	for _, object := range objects {
		all = append(all, object.GetName())
	}
	return all
}

func lines(t *testing.T, text string) []*kube.Object {
	return parse(t, strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n---\n"))
}

func TestAnObjectLosesWhatItsClusterGaveIt(t *testing.T) {
	for live, want := range map[string]string{
		`v1, kind: Service, spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ports: [{port: 1, nodePort: 2}]}`: `"spec":{"ports":[{"port":1}]}}`,
		`v1, kind: Service, spec: {clusterIP: None}, status: {a: b}`:                                              `"spec":{"clusterIP":"None"}}`,
		`v1, kind: PersistentVolumeClaim, spec: {volumeName: a, storageClassName: b}`:                             `"spec":{"storageClassName":"b"}}`,
		`v1, kind: Secret, type: kubernetes.io/service-account-token, data: {token: YQ==}`:                        `{"apiVersion":"v1","kind"`,
		`batch/v1, kind: Job, spec: {selector: {a: b}, template: {metadata: {labels: {controller-uid: a}}}}`:      `"spec":{"template":{"metadata":{"labels":{}}}}}`,
		`example.com/v1, kind: Database, status: {primary: 2}`:                                                    `"status":{"primary":2}`,
	} {
		got, err := json.Marshal(portable(parse(t, "{metadata: {name: a}, apiVersion: "+live+"}")[0]).Object)
		require.NoError(t, err)
		require.Contains(t, string(got), want)
	}
}

func TestAChoiceOfNamespacesBringsWhatTheirObjectsNeed(t *testing.T) {
	all := lines(t, `
{apiVersion: v1, kind: Namespace, metadata: {name: a}}
{apiVersion: v1, kind: Namespace, metadata: {name: b}}
{apiVersion: v1, kind: Secret, metadata: {name: secret, namespace: a}}
{apiVersion: example.com/v1, kind: A, metadata: {name: custom, namespace: a}}
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: used}, spec: {group: example.com, names: {kind: A}}}
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: unused}, spec: {group: example.com, names: {kind: B}}}
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: role, annotations: {meta.helm.sh/release-namespace: a}}}
`)
	require.Equal(t, all, Choice{}.objects(all))
	require.Equal(t, []string{"a", "custom", "used", "role"}, names(Choice{Namespaces: []string{"a"}, NoSecrets: true}.objects(all)))
	require.ErrorContains(t, Choice{Namespaces: []string{"c"}}.check(all, nil), `namespace "c"`)
	require.ErrorContains(t, Choice{Claims: []string{"hom"}}.check(all, nil), `no claim "hom"`)
}

func TestAClaimIsPlacedAndSizedForTheTarget(t *testing.T) {
	p := &Plan{archive: &Archive{Header: Header{WorkspaceID: "old", Namespace: "coder"}}, cluster: Cluster{Layout: spec.Layout{WorkspaceID: "new", Home: spec.Home{Kind: spec.KindExisting}}}}
	claim := claimPlan{files: files{size: 3 << 30}, object: p.placed(parse(t,
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: coder, name: coder-old-home}, spec: {resources: {requests: {storage: 2Gi}}}}")[0])}
	require.Equal(t, "workspace-new/coder-new-home", nameOf(claim.object))
	sized := func(size string) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Capacity: spec.Resources("storage", size)}}
	}
	require.ErrorContains(t, claim.checkSize(sized("1Gi")), "take 3.0 GiB, and that claim has room for 1.0 GiB")
	require.NoError(t, claim.checkSize(sized("2Gi")), "its source held the files at this size")
}

func TestPausingAStatefulSetKeepsItsClaims(t *testing.T) {
	found, ok := stopOf(parse(t, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}")[0])
	require.True(t, ok)
	got, err := json.Marshal([]fields{found.Pause, found.Resume})
	require.NoError(t, err)
	require.JSONEq(t, `[{"replicas": 0, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}},
		{"replicas": 2, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}]`, string(got))
}
