package agents

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnAgentInACrashLoopDoesNotCountAsRunning(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	runningFor := func(uptime time.Duration) corev1.ContainerState {
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now.Add(-uptime))}}
	}
	for name, c := range map[string]struct {
		status corev1.ContainerStatus
		want   bool
	}{
		"not started":            {corev1.ContainerStatus{Name: "dev"}, false},
		"only a sidecar runs":    {corev1.ContainerStatus{Name: "proxy", State: runningFor(time.Minute)}, false},
		"just started":           {corev1.ContainerStatus{Name: "dev", State: runningFor(0)}, true},
		"just back from a crash": {corev1.ContainerStatus{Name: "dev", State: runningFor(time.Second), RestartCount: 1}, false},
		"long back from a crash": {corev1.ContainerStatus{Name: "dev", State: runningFor(time.Minute), RestartCount: 1}, true},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{c.status}}}
		require.Equal(t, c.want, agentRuns(pod, "dev", now), name)
	}
}
