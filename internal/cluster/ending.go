package cluster

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
)

const (
	// afterPods is the time that a stop keeps for its work after the last pod's grace period.
	afterPods = 30 * time.Second
	// leeway covers the rounding of a pod's deletion time to seconds, and the request that sets it.
	leeway = 2 * time.Second

	raiseDeadline = "Allow more time in the workspace_cluster's timeouts block."
)

// Ending deletes pods. Each gets its own grace period, as far as that ends by the build's cutoff.
// A kubelet (1.34) keeps to the first grace period that it is given, so none can be shortened later.
type Ending struct {
	*Workspace
	cutoff time.Time
	// deleted holds the pods that this has deleted, which a watch may not show yet.
	deleted map[types.UID]bool
	// overrun says that a pod was left to shut down after the build.
	overrun bool
}

// NewEnding returns an ending whose pods must have ended by cutoff.
func (w *Workspace) NewEnding(cutoff time.Time) *Ending {
	return &Ending{Workspace: w, cutoff: cutoff, deleted: map[types.UID]bool{}}
}

// remaining returns the time until the deadline of a transition.
func remaining(ctx context.Context) time.Duration {
	if deadline, set := ctx.Deadline(); set {
		return time.Until(deadline)
	}
	return math.MaxInt64 / 2
}

// NearDeadline is the cutoff for a build that has little left to do once the pods have ended.
func NearDeadline(ctx context.Context) time.Time {
	left := remaining(ctx)
	return time.Now().Add(left - min(afterPods, left/3))
}

// Halfway is the cutoff for a build that has more to do.
func Halfway(ctx context.Context) time.Time { return time.Now().Add(remaining(ctx) / 2) }

// OwnGrace returns the seconds that a pod asks for between its deletion and SIGKILL.
func OwnGrace(pod *corev1.Pod) int64 {
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil {
		return *own
	}
	return corev1.DefaultTerminationGracePeriodSeconds
}

// grace returns the seconds that a pod gets. With none at all, Kubernetes would not wait for its containers to end.
func (e *Ending) grace(pod *corev1.Pod, now time.Time) int64 {
	return max(1, min(OwnGrace(pod), int64(e.cutoff.Sub(now).Seconds())))
}

// Fits says that a pod's own grace period would end by the cutoff.
func (e *Ending) Fits(pod *corev1.Pod) bool { return e.grace(pod, time.Now()) >= OwnGrace(pod) }

// Delete begins the deletion of those pods that are not yet being deleted.
func (e *Ending) Delete(ctx context.Context, client *kube.Client, pods []*corev1.Pod) error {
	var keys []kube.Key
	var chosen []*corev1.Pod
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && !e.deleted[pod.UID] {
			keys, chosen = append(keys, kube.Pods.Key(pod.Namespace, pod.Name)), append(chosen, pod)
		}
	}
	return e.Write.Each(ctx, client, keys, func(i int, live *kube.Object) error {
		pod := chosen[i]
		if live == nil || live.GetUID() != pod.UID || live.GetDeletionTimestamp() != nil {
			return nil
		}
		err := client.Delete(ctx, keys[i], metav1.DeleteOptions{GracePeriodSeconds: new(e.grace(pod, time.Now())), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
		e.deleted[pod.UID] = err == nil
		return err
	})
}

// fate is how a pod's shutdown stands against the cutoff.
type fate int

const (
	inTime fate = iota
	// cutShort is a pod that still runs at the end of a grace period that is shorter than its own.
	cutShort
	// overruns is a pod that still runs at the cutoff, in a grace period that somebody else has begun.
	overruns
)

func fateOf(pod *corev1.Pod, now, cutoff time.Time) fate {
	// A kubelet confirms the end of a pod by setting its grace period to zero.
	if pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0 || kube.HasEnded(pod) {
		return inTime
	}
	end, given := pod.DeletionTimestamp.Time, *pod.DeletionGracePeriodSeconds
	switch {
	case given < OwnGrace(pod) && now.After(end):
		return cutShort
	case given >= OwnGrace(pod) && now.After(cutoff) && end.After(now.Add(leeway)):
		return overruns
	}
	return inTime
}

// Awaited returns the pods that the build must still wait for. It names those that are cut short, and those that it leaves behind.
func (e *Ending) Awaited(pods []*corev1.Pod) (awaited []*corev1.Pod) {
	for _, pod := range pods {
		switch fateOf(pod, time.Now(), e.cutoff) {
		case overruns:
			e.overrun = true
			e.Report.Warnf("%s is still shutting down at the build's deadline. It ends by itself, at %s at the latest.",
				claims.DescribePod(pod), pod.DeletionTimestamp.UTC().Format(time.RFC3339))
			continue
		case cutShort:
			e.Report.Warnf("%s was cut short: the build's deadline left it %d s of its grace period of %d s, and it had not ended by then. %s",
				claims.DescribePod(pod), *pod.DeletionGracePeriodSeconds, OwnGrace(pod), raiseDeadline)
		case inTime:
		}
		awaited = append(awaited, pod)
	}
	return awaited
}

// Overrun says that a pod is still shutting down, and that the build does not wait for it.
func (e *Ending) Overrun() bool { return e.overrun }

// TellOfAgents is the last line of a stop that leaves the cluster running.
func (e *Ending) TellOfAgents() {
	if e.overrun {
		e.Report.Infof("The agent is ending, and the cluster keeps running")
	} else {
		e.Report.Infof("The agent has ended, and the cluster keeps running")
	}
}
