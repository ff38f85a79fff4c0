package converge

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

const (
	// firstBreath is how long a container must last for its start to count before its status says so.
	firstBreath = 75 * time.Millisecond
	// statusLag is how late a kubelet reports a container's state. It sends the event at once.
	statusLag = time.Second
)

// lookout tells when an agent's container runs.
type lookout struct {
	client *kube.Client
	// asked holds the nodes' answers. Each pod is asked after once.
	asked map[types.UID]bool
}

// runs does not count a container that has just come back from a crash.
func (l lookout) runs(ctx context.Context, pod *corev1.Pod, all []*corev1.Event) bool {
	for _, status := range pod.Status.ContainerStatuses {
		switch running := status.State.Running; {
		case status.Name != workspace.AgentContainer:
		case running != nil:
			return status.RestartCount == 0 || time.Since(running.StartedAt.Time) > briefly
		case status.State.Terminated != nil || status.LastTerminationState.Terminated != nil:
			return false
		}
	}
	if _, asked := l.asked[pod.UID]; !asked && slices.ContainsFunc(all, func(event *corev1.Event) bool {
		about := event.InvolvedObject
		return event.Reason == "Started" && about.UID == pod.UID && about.FieldPath == "spec.containers{"+workspace.AgentContainer+"}"
	}) {
		ctx, cancel := context.WithTimeout(ctx, statusLag)
		defer cancel()
		l.asked[pod.UID] = kube.Pause(ctx, firstBreath) == nil && l.client.Runs(ctx, pod.Namespace, pod.Name, workspace.AgentContainer)
	}
	return l.asked[pod.UID]
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
