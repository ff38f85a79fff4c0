package converge

import (
	"context"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// stallPatience is how long an agent's pod may fail to reach a node, with no reason given.
const stallPatience = 30 * time.Second

// obstacles clears the way while a start waits for its agents, in a cluster that
// the owner has had access to. Here the refusals meet controllers, and not the provisioner.
type obstacles struct {
	*starter
	views agentViews
	began time.Time
	// tried holds when each trouble was last acted on, by its reason.
	tried map[string]time.Time
	// stalled is when the hooks were last suspected of a stall.
	stalled time.Time
	loan    quotaLoan
}

// clear acts on what keeps the agents from running, and says whether it changed anything.
func (o *obstacles) clear(ctx context.Context, troubles []trouble) (changed bool, err error) {
	if err := o.endOldPods(ctx); err != nil || !o.ownerHasAccess() {
		return false, err
	}
	for _, t := range troubles {
		// A trouble with no patience ends the build at this very look.
		if time.Since(o.tried[t.Reason]) < time.Second && t.patience > 0 {
			continue
		}
		o.tried[t.Reason] = time.Now()
		if changed, err = o.clearTrouble(ctx, t); changed || err != nil {
			return changed, err
		}
	}
	if time.Since(o.began) < stallPatience || time.Since(o.stalled) < stallPatience || !o.isStalled(troubles) {
		return false, nil
	}
	o.stalled = time.Now()
	if changed, err = o.exemptFrom(ctx, o.inner, hook.concernsPods); !changed || err != nil {
		return false, err
	}
	return true, o.retryPods(ctx)
}

func (o *obstacles) clearTrouble(ctx context.Context, t trouble) (bool, error) {
	changed, err := o.clearRefusal(ctx, o.inner, t.Reason, time.Since(o.began) < webhookPatience)
	switch {
	case changed || err != nil:
	case t.Cause == report.Quota:
		return o.lendQuota(ctx)
	case (t.patience != forever || time.Since(o.began) > stallPatience) && slices.ContainsFunc(o.currentPods(), o.wasMutated):
		changed, err = o.exemptFrom(ctx, o.inner, func(h hook) bool { return h.mutates() && h.concernsPods() && !o.owns(h.object) })
	}
	if !changed || err != nil {
		return false, err
	}
	return true, o.retryPods(ctx)
}

func (o *obstacles) templateOf(pod *corev1.Pod) *corev1.PodSpec {
	if i := slices.IndexFunc(o.spec.Pods, func(wanted workspace.Pod) bool { return wanted.Made(pod) }); i >= 0 {
		return &o.spec.Pods[i].Template.Spec
	}
	return nil
}

func (o *obstacles) currentPods() []*corev1.Pod {
	return slices.DeleteFunc(o.views.pods.All(), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || o.templateOf(pod) == nil })
}

func (o *obstacles) wasMutated(pod *corev1.Pod) bool { return mutated(o.templateOf(pod), &pod.Spec) }

// mutated says that a pod has other containers or another placement than its template gave it.
func mutated(template, pod *corev1.PodSpec) bool {
	essence := func(spec *corev1.PodSpec) corev1.PodSpec {
		kept := corev1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, SchedulingGates: spec.SchedulingGates}
		for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
			kept.Containers = append(kept.Containers, corev1.Container{Name: c.Name, Image: c.Image, Command: c.Command, SecurityContext: c.SecurityContext})
		}
		return kept
	}
	return !equality.Semantic.DeepEqual(essence(template), essence(pod))
}

// isStalled says that no node has reported on some agent, and that nothing explains why.
func (o *obstacles) isStalled(troubles []trouble) bool {
	reported := slices.DeleteFunc(o.currentPods(), func(pod *corev1.Pod) bool { return len(pod.Status.ContainerStatuses) == 0 })
	shuttingDown := slices.ContainsFunc(o.views.pods.All(), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil && time.Until(pod.DeletionTimestamp.Time) > 0
	})
	explained := slices.ContainsFunc(troubles, func(t trouble) bool { return t.Cause != report.Blocked })
	return len(reported) < len(o.spec.Pods) && !shuttingDown && !explained
}

// retryPods has the agents' pods made afresh, now that the way is clear.
func (o *obstacles) retryPods(ctx context.Context) error {
	var keys []kube.Key
	for _, pod := range o.currentPods() {
		if !isReady(pod) {
			keys = append(keys, pods.key(pod.Namespace, pod.Name))
		}
	}
	sets, err := kube.List[appsv1.ReplicaSet](ctx, o.inner.Client, replicaSets.key(o.build.InnerNamespace(), ""), workspace.LabelPod)
	if err != nil {
		return err
	}
	for _, set := range sets {
		// One that has been refused keeps its first refusal in its status, which would hide the next.
		if set.Status.Replicas == 0 && len(set.Status.Conditions) > 0 {
			keys = append(keys, replicaSets.key(set.Namespace, set.Name))
		}
	}
	return o.insist(ctx, o.inner, 0, func(ctx context.Context) error {
		if err := o.replace(ctx, o.inner.Client, o.render.Agents()...); err != nil {
			return err
		}
		if err := o.remove(ctx, o.inner.Client, always, keys...); err != nil {
			return err
		}
		var controllers []kube.Key
		for _, pod := range o.spec.Pods {
			controllers = append(controllers, deployments.key(o.build.InnerNamespace(), pod.Name))
		}
		return o.nudge(ctx, controllers...)
	})
}

// nudge changes objects, so that a controller which is backing off tries them again at once.
func (s *starter) nudge(ctx context.Context, keys ...kube.Key) error {
	annotations := map[string]any{workspace.AnnotationNudge: strconv.FormatInt(time.Now().UnixMilli(), 10)}
	return s.patch(ctx, s.inner.Client, map[string]any{"metadata": map[string]any{"annotations": annotations}}, keys...)
}

func (o *obstacles) endOldPods(ctx context.Context) error {
	grace := int64(workspace.ShutdownSeconds)
	for _, pod := range o.spec.Pods {
		if own := pod.Template.Spec.TerminationGracePeriodSeconds; own != nil {
			grace = max(grace, *own)
		}
	}
	return o.releasePods(ctx, o.inner, o.views.pods.All(), grace)
}

// releasePods keeps a finalizer, or a grace period of more than grace seconds, from holding up an agent that is being deleted.
func (w *Workspace) releasePods(ctx context.Context, inner *innerCluster, all []*corev1.Pod, grace int64) error {
	for _, pod := range all {
		overlong := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds > grace
		// A controller that is there has removed its finalizer by the pod's deadline.
		held := pod.DeletionTimestamp != nil && len(pod.Finalizers) > 0 && time.Since(pod.DeletionTimestamp.Time) > briefly
		if !overlong && !held {
			continue
		}
		key := pods.key(pod.Namespace, pod.Name)
		if err := w.insist(ctx, inner, 0, func(ctx context.Context) error {
			return w.fenced(ctx, inner.Client, []kube.Key{key}, func(_ int, live *kube.Object) error {
				switch {
				case live == nil || live.GetUID() != pod.UID:
					return nil
				case held:
					return dropFinalizers(ctx, inner.Client, live)
				}
				return inner.Delete(ctx, key, metav1.DeleteOptions{GracePeriodSeconds: &grace, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
			})
		}); err != nil {
			return err
		}
	}
	return nil
}
