package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
)

// agentRuns says whether a pod's status shows the agent's container as running. One that has
// crashed before must first last a few seconds, since a crash loop also runs now and then.
func agentRuns(pod *corev1.Pod, container string, now time.Time) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		running := status.State.Running
		return status.Name == container && running != nil && (status.RestartCount == 0 || now.Sub(running.StartedAt.Time) > await.Short)
	})
}

// isAgent says that a pod with an agent's label comes from a Deployment, and may still run.
func isAgent(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOf(pod)
	return controller != nil && controller.Kind == "ReplicaSet" && !kube.HasEnded(pod)
}
