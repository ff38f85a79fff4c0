package vcluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestAControlPlaneThatIsKilledForMemoryIsNamed(t *testing.T) {
	t.Parallel()
	began := time.Now()
	exit := func(reason string, after time.Duration) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, FinishedAt: metav1.NewTime(began.Add(after))}}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	const none = time.Duration(-1)
	for name, c := range map[string]struct {
		state, last corev1.ContainerState
		restarts    int32
		patience    time.Duration
	}{
		"healthy":                  {state: running, patience: none},
		"killed before this build": {running, exit("OOMKilled", -time.Hour), 5, none},
		"another crash":            {waiting, exit("Error", time.Second), 5, none},
		"killed just now":          {state: exit("OOMKilled", time.Second), patience: await.Forever},
		"up again for a moment":    {running, exit("OOMKilled", time.Second), 2, await.Forever},
		"killed again and again":   {waiting, exit("OOMKilled", -time.Minute), 2, 0},
	} {
		troubles := outOfMemory(&corev1.Pod{
			Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "syncer", Resources: corev1.ResourceRequirements{Limits: spec.Resources("memory", "4Gi")}}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "syncer", State: c.state, LastTerminationState: c.last, RestartCount: c.restarts}}},
		}, began)
		if c.patience == none {
			require.Empty(t, troubles, name)
			continue
		}
		require.Len(t, troubles, 1, name)
		require.Equal(t, c.patience, troubles[0].Patience, name)
		require.Regexp(t, `(?s)out of memory, of which it may use 4Gi.*limits\.memory.*reset_parameter`, troubles[0].Error(), name)
	}
}
