package lifecycle

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

const (
	// minimumUptime is how long a container must last for its start to count before its status says so.
	minimumUptime = 75 * time.Millisecond
	// statusLag is how late a kubelet reports a container's state. It sends the event at once.
	statusLag = time.Second
)

// lookout tells when an agent's container runs.
type lookout struct {
	client *kube.Client
	// asked holds the nodes' answers, one for each event that tells of a start.
	asked map[types.UID]bool
}

// runs does not count a container that has just come back from a crash.
func (l lookout) runs(ctx context.Context, pod *corev1.Pod, all []*corev1.Event) bool {
	for _, status := range pod.Status.ContainerStatuses {
		switch running := status.State.Running; {
		case status.Name != spec.AgentContainer:
		case running != nil:
			return status.RestartCount == 0 || time.Since(running.StartedAt.Time) > await.Short
		case status.State.Terminated != nil || status.LastTerminationState.Terminated != nil:
			return false
		}
	}
	return slices.ContainsFunc(all, func(event *corev1.Event) bool {
		if !tellsOfStart(event, pod) {
			return false
		}
		if _, asked := l.asked[event.UID]; !asked {
			ctx, cancel := context.WithTimeout(ctx, statusLag)
			defer cancel()
			l.asked[event.UID] = kube.Pause(ctx, minimumUptime) == nil && l.client.Runs(ctx, pod.Namespace, pod.Name, spec.AgentContainer)
		}
		return l.asked[event.UID]
	})
}

// tellsOfStart also knows an event about vcluster's copy of the pod, which the host has first.
func tellsOfStart(event *corev1.Event, pod *corev1.Pod) bool {
	about := event.InvolvedObject
	return event.Reason == "Started" && about.FieldPath == "spec.containers{"+spec.AgentContainer+"}" &&
		(about.UID == pod.UID || strings.HasPrefix(about.Name, pod.Name+"-x-"+pod.Namespace+"-x-"))
}

// isAgent says that a pod with an agent's label comes from a Deployment, and may still run.
func isAgent(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOf(pod)
	return controller != nil && controller.Kind == "ReplicaSet" && !kube.HasEnded(pod)
}
