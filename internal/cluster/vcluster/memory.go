package vcluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	memoryAdvice = "Raise " + spec.ControlPlaneResourcesPath + ".limits.memory in the values of the template's vcluster block. " +
		"If the cluster has too many objects, reset it with the build option that the template's reset_parameter names. " +
		"A reset keeps the template's volumes, and destroys the cluster's objects and its other claims."
	// memoryRestarts is the number of restarts after which a start no longer hopes that the control plane fits its memory.
	memoryRestarts = 2
)

// outOfMemory returns a trouble if the control plane is down since it was killed for its memory, or was so killed
// after since. It is ready for a moment after each restart, so its requests alone would show only timeouts. pod may be nil.
func outOfMemory(pod *corev1.Pod, since time.Time) []await.Trouble {
	if pod == nil || pod.DeletionTimestamp != nil {
		return nil
	}
	for _, status := range pod.Status.ContainerStatuses {
		exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		if exit == nil || exit.Reason != "OOMKilled" {
			continue
		}
		down := status.State.Running == nil
		if !down && exit.FinishedAt.Time.Before(since.Truncate(time.Second)) {
			continue
		}
		reason := "OOMKilled: the control plane ran out of memory"
		for _, container := range pod.Spec.Containers {
			if limit := container.Resources.Limits.Memory(); container.Name == status.Name && !limit.IsZero() {
				reason += fmt.Sprintf(", of which it may use %s", limit)
			}
		}
		patience := await.Forever
		if down && status.RestartCount >= memoryRestarts {
			patience = 0
		}
		return []await.Trouble{await.NewTrouble(report.Crash, kube.Describe("Pod", pod), reason, memoryAdvice, patience)}
	}
	return nil
}

// watchMemory returns the [cluster.Handle]'s Health.
func (s *starter) watchMemory() func() []await.Trouble {
	view := kube.Watch[corev1.Pod](s.Watcher, s.Client, kube.Pods.Key(s.Build.Namespace, controlPlanePod), "")
	return func() []await.Trouble { return outOfMemory(view.Get(controlPlanePod), s.Build.Began) }
}

// tellOfMemory explains a control plane that a stop could not reach. A pod that cannot be read costs only the warning.
func (c *virtual) tellOfMemory(ctx context.Context) {
	pod, _ := kube.Get[corev1.Pod](ctx, c.Client, kube.Pods.Key(c.Build.Namespace, controlPlanePod))
	for _, trouble := range outOfMemory(pod, c.Build.Began) {
		c.Report.Warnf("%v", &trouble.Failure)
	}
}
