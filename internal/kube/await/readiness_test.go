package await

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestReadiness(t *testing.T) {
	t.Parallel()
	parse := func(text string) *kube.Object {
		objects, err := spec.ParseObjects("---\n{" + text + "}")
		require.NoError(t, err)
		return objects[0]
	}
	const deployment = `apiVersion: apps/v1, kind: Deployment, metadata: {name: a, generation: 2}, spec: {selector: {matchLabels: {app: a}}}, `
	const job = `apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}}, `
	const widget = `apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, status: {conditions: [{type: Ready, status: "False"}], ports: [80]}`
	pod := func(created, state string) string {
		return `apiVersion: v1, kind: Pod, metadata: {name: p, labels: {app: a}, creationTimestamp: "` + created + `-01-01T00:00:00Z"}, status: {containerStatuses: [{name: c, restartCount: 5, state: {` + state + `}}]}`
	}
	const noImage, crashed = `waiting: {reason: ErrImagePull, message: not found}`, `terminated: {exitCode: 3, reason: Error}`
	ready := spec.Wait{Ready: true}
	for name, c := range map[string]struct {
		object string
		wait   spec.Wait
		pods   []string
		done   bool
		// reason is part of the one trouble, if there is to be one.
		reason   string
		patience time.Duration
	}{
		"rolled out":              {object: deployment + `status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]}`, wait: ready, done: true},
		"an old status":           {object: deployment + `status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]}`, wait: ready},
		"an old pod is left":      {object: deployment + `status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]}`, wait: ready},
		"no such image":           {object: deployment, wait: ready, pods: []string{pod("2020", noImage)}, reason: "ErrImagePull", patience: Short},
		"the image was corrected": {object: deployment, wait: ready, pods: []string{pod("2021", ""), pod("2020", noImage)}},
		"a crash may pass":        {object: deployment, wait: ready, pods: []string{pod("2020", crashed)}, reason: "exits with code 3", patience: Forever},
		"a Job is complete":       {object: job + `status: {conditions: [{type: Complete, status: "True"}]}`, wait: ready, done: true},
		"a Job has failed": {
			object: job + `status: {conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded}]}`, wait: ready, pods: []string{pod("2020", crashed)},
			reason: "its Job a has failed (BackoffLimitExceeded): container c exited with code 3",
		},
		"a pod in its phase":   {object: `apiVersion: v1, kind: Pod, metadata: {name: a}, status: {phase: Running}`, wait: spec.Wait{Phases: []corev1.PodPhase{corev1.PodRunning}}, done: true},
		"a pod that has ended": {object: `apiVersion: v1, kind: Pod, metadata: {name: a}, status: {phase: Failed}`, wait: ready, reason: "ended as Failed"},
		"no address":           {object: `apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: LoadBalancer}`, wait: ready, reason: "no address", patience: Forever},
		"an unbound claim":     {object: `apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}`, wait: ready, reason: "not bound", patience: Forever},
		"a condition":          {object: widget, wait: spec.Wait{Conditions: []spec.Condition{{Type: "Ready", Status: "True"}}}, reason: "condition Ready", patience: Forever},
		"a field":              {object: widget, wait: spec.Wait{Fields: []spec.Field{{Path: []string{"status", "ports", "0"}, Pattern: regexp.MustCompile("^80$")}}}, done: true},
		"a missing field":      {object: widget, wait: spec.Wait{Fields: []spec.Field{{Path: []string{"status", "ports", "1"}, Pattern: regexp.MustCompile("")}}}, reason: "does not match", patience: Forever},
	} {
		var around Surroundings
		for _, text := range c.pods {
			pod, err := kube.As[corev1.Pod](parse(text))
			require.NoError(t, err)
			around.Pods = append(around.Pods, pod)
		}
		object := parse(c.object)
		got := Readiness(kube.KeyOf(object), object, c.wait, around)
		if require.Equal(t, c.done, got.Done, name); c.reason == "" {
			require.Empty(t, got.Troubles, name)
			continue
		}
		require.Len(t, got.Troubles, 1, name)
		require.Contains(t, got.Troubles[0].Reason, c.reason, name)
		require.Equal(t, c.patience, got.Troubles[0].Patience, name)
	}
}

// This is why these kinds are not left to kstatus.
func TestKstatusDoesNotWaitAsTerraformAndHelmDo(t *testing.T) {
	t.Parallel()
	for text, done := range map[string]bool{
		`apiVersion: batch/v1, kind: Job, status: {startTime: "2026-01-02T03:04:05Z", active: 1}`: false,
		`apiVersion: v1, kind: Service, spec: {type: LoadBalancer, clusterIP: 10.96.0.2}`:         false,
		`apiVersion: networking.k8s.io/v1, kind: Ingress`:                                         false,
		`apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token`:                 false,
		`apiVersion: v1, kind: Pod, status: {phase: Failed}`:                                      false,
		`apiVersion: apps/v1, kind: Deployment, spec: {paused: true}`:                             true,
	} {
		objects, err := spec.ParseObjects("---\n{metadata: {name: a}, " + text + "}")
		require.NoError(t, err)
		require.Equal(t, done, Readiness(kube.KeyOf(objects[0]), objects[0], spec.Wait{Ready: true}, Surroundings{}).Done, text)
		require.Equal(t, !done, isCurrent(objects[0]), text)
	}
}
