package snapshot

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// storedBy5784a77 is how that release stored the pause of a StatefulSet.
const storedBy5784a77 = `{"ref": {"target": "", "api_version": "apps/v1", "kind": "StatefulSet", "namespace": "default", "name": "db"},
	"resume": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}, "replicas": 2}}`

const (
	ownsReplicas = `"f:replicas": {}`
	ownsPolicy   = `"f:persistentVolumeClaimRetentionPolicy": {"f:whenScaled": {}}`
)

func managing(name, operation, specFields string) string {
	return `{manager: ` + name + `, operation: ` + operation + `, fieldsType: FieldsV1, fieldsV1: {"f:spec": {` + specFields + `}}}`
}

func database(t *testing.T, replicas, policy, managers string) *kube.Object {
	return parse(t, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: default, uid: set, managedFields: [`+managers+`]},
  spec: {replicas: `+replicas+`, persistentVolumeClaimRetentionPolicy: {whenScaled: `+policy+`}, volumeClaimTemplates: [{metadata: {name: data}}],
  template: {spec: {containers: [{name: db, volumeMounts: [{name: data}]}]}}}}`)[0]
}

func asJSON[T any](t *testing.T, value T) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestAResumeUndoesOnlyWhatIsStillThePauses(t *testing.T) {
	var stored stop
	require.NoError(t, json.Unmarshal([]byte(storedBy5784a77), &stored))
	require.True(t, stored.isWithin("default"))
	const policy = `"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}`
	both, policyOnly := managing("provisionerd", "Update", ownsReplicas+","+ownsPolicy), managing("provisionerd", "Update", ownsPolicy)
	for name, c := range map[string]struct{ replicas, policy, managers, want string }{
		"untouched":               {"0", "Retain", both, `{"replicas": 2, ` + policy + `}`},
		"with no managers noted":  {"0", "Retain", "", `{"replicas": 2, ` + policy + `}`},
		"scaled up":               {"3", "Retain", policyOnly + "," + managing("kubectl", "Update", ownsReplicas), `{` + policy + `}`},
		"scaled up and down":      {"0", "Retain", policyOnly, `{` + policy + `}`},
		"applied as it is":        {"0", "Retain", both + "," + managing("helm", "Apply", ownsReplicas+","+ownsPolicy), `{}`},
		"made anew":               {"0", "Retain", managing("kubectl-create", "Update", ownsReplicas+","+ownsPolicy), `{}`},
		"applied by the template": {"0", "Retain", managing("provisionerd", "Apply", ownsReplicas+","+ownsPolicy), `{}`},
		"resumed already":         {"2", "Delete", both, `{}`},
	} {
		patch, _ := stored.undo(database(t, c.replicas, c.policy, c.managers))
		require.JSONEq(t, c.want, asJSON(t, patch), name)
	}
}

func TestAResumeGivesTheFieldsBackToTheirManagers(t *testing.T) {
	const other = `"f:serviceName": {}`
	for _, kept := range []string{other, ""} {
		before := database(t, "2", "Delete", managing("helm", "Apply", ownsReplicas+","+ownsPolicy+","+kept))
		found, _ := stopOf(before)
		var stored stop
		require.NoError(t, json.Unmarshal([]byte(asJSON(t, found)), &stored))
		managers := managing("provisionerd", "Update", ownsReplicas+","+ownsPolicy)
		if kept != "" {
			managers += "," + managing("helm", "Apply", kept)
		}
		live := database(t, "0", "Retain", managers)
		_, paused := stored.undo(live)
		require.JSONEq(t, asJSON(t, before.GetManagedFields()), asJSON(t, handOver(live.GetManagedFields(), paused, pauser, stored.Managers)))
	}
}

func TestAStoredStopReachesNothingButAWorkloadOfTheWorkspace(t *testing.T) {
	const pod = `"api_version": "v1", "kind": "Pod", "namespace": "own", "name": "a"}, "pod": `
	for text, want := range map[string]bool{
		`"api_version": "apps/v1", "kind": "Deployment", "namespace": "own", "name": "a"}`:                true,
		`"api_version": "apps/v1", "kind": "Deployment", "namespace": "other", "name": "a"}`:              false,
		`"api_version": "v1", "kind": "ResourceQuota", "namespace": "own", "name": "a"}`:                  false,
		pod + `{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "own", "name": "a"}}`:        true,
		pod + `{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "other", "name": "a"}}`:      false,
		pod + `{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"namespace": "own", "name": "a"}}`: false,
	} {
		var stored stop
		require.NoError(t, json.Unmarshal([]byte(`{"ref": {`+text+`}`), &stored))
		require.Equal(t, want, stored.isWithin("own"), text)
	}
	patch, _ := stop{Resume: fields{"template": fields{"spec": fields{"hostPID": true}}}}.undo(database(t, "0", "Retain", ""))
	require.Empty(t, patch)
}

func TestAStatefulSetDeletesClaimsOnlyOnceItHasNoPodTooMany(t *testing.T) {
	set, err := kube.As[appsv1.StatefulSet](database(t, "2", "Retain", ""))
	require.NoError(t, err)
	for name, want := range map[string]bool{"db-1": false, "db-2": true} {
		pod, err := kube.As[corev1.Pod](parse(t, "{apiVersion: v1, kind: Pod, metadata: {name: "+name+", ownerReferences: [{uid: set, controller: true}]}}")[0])
		require.NoError(t, err)
		require.Equal(t, want, hasSurplus(set, []*corev1.Pod{pod}), name)
	}
	set.Status.Replicas = 3
	require.True(t, hasSurplus(set, nil), "its controller has not seen the pod go")
}

func TestAWorkloadIsPausedAlsoWhileItHasNoPod(t *testing.T) {
	for claim, want := range map[string]bool{"data-db-1": true, "data-db-2": false} {
		p := &pause{claims: []kube.Key{kube.Claims.Key("default", claim)}, readOnly: true}
		require.Equal(t, want, p.wouldMount(database(t, "2", "Delete", "")), claim)
	}
}

func TestAPodThatOwnsAClaimIsNotPaused(t *testing.T) {
	pod, err := kube.As[corev1.Pod](parse(t, "{apiVersion: v1, kind: Pod, metadata: {name: a, uid: pod}, spec: {volumes: [{name: scratch, ephemeral: {}}]}}")[0])
	require.NoError(t, err)
	claim := func(name string) []*kube.Object {
		return parse(t, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "+name+", ownerReferences: [{uid: pod}]}}")
	}
	require.NoError(t, checkKeepsClaims(pod, claim("a-scratch")))
	require.ErrorContains(t, checkKeepsClaims(pod, claim("results")), "it owns PersistentVolumeClaim results")
}
