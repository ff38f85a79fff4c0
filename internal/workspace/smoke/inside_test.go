package smoke

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestAnImageIsPulledOnceItsContainerFailsToStart(t *testing.T) {
	waiting := func(reason string) corev1.ContainerStatus {
		return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "of b"}}}
	}
	ended := corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 128, Reason: "StartError"}}}
	for name, c := range map[string]struct {
		statuses []corev1.ContainerStatus
		done     bool
		trouble  string
	}{
		"no node yet":         {},
		"one is being pulled": {statuses: []corev1.ContainerStatus{ended, waiting("ContainerCreating")}},
		"containerd":          {statuses: []corev1.ContainerStatus{ended, waiting("RunContainerError")}, done: true},
		"CRI-O":               {statuses: []corev1.ContainerStatus{waiting("CreateContainerError"), waiting("CreateContainerError")}, done: true},
		"one is missing":      {statuses: []corev1.ContainerStatus{ended, waiting("ErrImagePull")}, trouble: "ErrImagePull: of b"},
		"a short name":        {statuses: []corev1.ContainerStatus{ended, waiting("ImageInspectError")}, trouble: "ImageInspectError: of b"},
	} {
		progress := pullProgress(&corev1.Pod{Spec: corev1.PodSpec{Containers: make([]corev1.Container, 2)}, Status: corev1.PodStatus{ContainerStatuses: c.statuses}}, nil)
		var trouble string
		for _, found := range progress.Troubles {
			trouble += found.Reason
		}
		require.Equal(t, c.done, progress.Done, name)
		require.Equal(t, c.trouble, trouble, name)
	}
}
