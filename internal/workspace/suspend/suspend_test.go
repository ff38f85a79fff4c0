package suspend

import (
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func parsed(t *testing.T, fields string) *kube.Object {
	objects, err := spec.ParseObjects("---\n{" + fields + "}")
	require.NoError(t, err)
	return objects[0]
}

func TestAStopSavesThePodsThatNothingWouldMakeAgain(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]bool{
		`metadata: {name: a}, status: {phase: Running}`:                        true,
		`metadata: {name: a}, status: {phase: Pending}`:                        true,
		`metadata: {name: a, ownerReferences: [{name: b}]}`:                    true,
		`metadata: {name: a, ownerReferences: [{name: b, controller: true}]}`:  false,
		`metadata: {name: a}, status: {phase: Succeeded}`:                      false,
		`metadata: {name: a}, status: {phase: Failed}`:                         false,
		`metadata: {name: a, deletionTimestamp: "2026-01-02T03:04:05Z"}`:       false,
		`metadata: {name: a, labels: {provisionerd/transfer: some-workspace}}`: false,
	} {
		require.Equal(t, want, isBare(parsed(t, "apiVersion: v1, kind: Pod, "+fields)), fields)
	}
}

func TestAStopSuspendsTheJobsThatHaveWorkLeft(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]bool{
		`status: {active: 1}`: true,
		`spec: {suspend: false}, status: {conditions: [{type: Suspended, status: "False"}]}`: true,
		`spec: {suspend: true}`: false,
		`status: {conditions: [{type: Complete, status: "True"}]}`:      false,
		`status: {conditions: [{type: FailureTarget, status: "True"}]}`: false,
	} {
		job, err := kube.As[batchv1.Job](parsed(t, "apiVersion: batch/v1, kind: Job, metadata: {name: a}, "+fields))
		require.NoError(t, err)
		require.Equal(t, want, isUnderWay(job), fields)
	}
}

func TestASavedPodComesBackAsItsOwnerWroteIt(t *testing.T) {
	t.Parallel()
	const kind = "apiVersion: v1, kind: Pod, "
	require.Equal(t,
		parsed(t, kind+`metadata: {name: a, namespace: b, labels: {c: d}}, spec: {priorityClassName: high, containers: [{name: main}]}`),
		unscheduled(parsed(t, kind+`metadata: {name: a, namespace: b, labels: {c: d}, uid: old, resourceVersion: "7"}, `+
			`spec: {priorityClassName: high, priority: 9, nodeName: gone, containers: [{name: main}], ephemeralContainers: [{name: debug}]}`)))
}
