package converge

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// drainGrace caps the seconds that the owner's pods get to end.
const drainGrace = 30

// sleep removes every pod. It needs no Helm run, and the provider leaves it so.
func (w *Workspace) sleep(ctx context.Context) error {
	w.report.Infof("Putting the cluster to sleep")
	if err := w.holdRelease(ctx); err != nil {
		return err
	}
	if err := w.scale(ctx, w.client, 0, w.statefulSetKey()); err != nil {
		return err
	}
	if err := w.drain(ctx); err != nil {
		return err
	}
	// While this Secret exists, the provider's one worker (v0.2.2) dials the sleeper
	// every 5 s, for up to 10 s. The control plane writes it again when it wakes.
	if err := w.remove(ctx, w.client, always, secrets.key(w.namespace, "vc-"+workspace.ClusterName)); err != nil {
		return err
	}
	w.report.Infof("No pod remains; all data does")
	return nil
}

// holdRelease keeps a Helm run that a failed or cancelled start left pending
// from starting the control plane after the stop.
func (w *Workspace) holdRelease(ctx context.Context) error {
	key := w.vclusterKey()
	before, err := kube.Get[vcluster](ctx, w.client, key)
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	if err != nil || before == nil || before.deployed() || before.DeletionTimestamp != nil {
		return err
	}
	values, err := workspace.ParseValues(before.Spec.HelmRelease.Values)
	if err != nil {
		return nil // Helm cannot run with such values either.
	}
	values.SetReplicas(0)
	if err := w.patch(ctx, w.client, map[string]any{"spec": map[string]any{"helmRelease": map[string]any{"values": values.String()}}}, key); err != nil {
		return err
	}
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[vcluster](watcher, w.client, key, "")
	began := time.Now()
	return w.await(ctx, watcher, "the vcluster provider to finish an earlier Helm run", func() (outlook, error) {
		v := view.Get(key.Name)
		// A provider that is away finds the new values when it returns.
		return outlook{done: v == nil || v.deployed() || v.failure() != "" || len(v.Finalizers) == 0 || time.Since(began) > awhile}, nil
	})
}

func isSynced(object metav1.Object) bool {
	return object.GetLabels()[workspace.LabelSynced] == workspace.ClusterName
}

func isControlPlane(pod *corev1.Pod) bool {
	return !isSynced(pod) && labels.SelectorFromSet(workspace.ControlPlaneLabels()).Matches(labels.Set(pod.Labels))
}

// drain deletes the synced pods, which outlive their control plane. It waits
// for that to end first, or it would make them again.
func (w *Workspace) drain(ctx context.Context) error {
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[corev1.Pod](watcher, w.client, pods.key(w.namespace, ""), "")
	return w.await(ctx, watcher, "the cluster's pods to end", func() (outlook, error) {
		left := slices.DeleteFunc(view.All(), func(pod *corev1.Pod) bool { return !isSynced(pod) && !isControlPlane(pod) })
		now := outlook{done: len(left) == 0}
		var doomed []kube.Key
		for _, pod := range left {
			now.troubles = append(now.troubles, lingering(pod)...)
			if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace > drainGrace {
				doomed = append(doomed, pods.key(w.namespace, pod.Name))
			}
		}
		if slices.ContainsFunc(left, isControlPlane) {
			// A newer start keeps the control plane up, and this wait would never end.
			_, err := w.fence(ctx)
			return now, err
		}
		return now, w.fenced(ctx, w.client, doomed, func(_ int, live *kube.Object) error { return w.evict(ctx, live) })
	})
}

func (w *Workspace) evict(ctx context.Context, live *kube.Object) error {
	pod, err := kube.As[corev1.Pod](live)
	if err != nil || pod == nil {
		return err
	}
	grace := int64(drainGrace)
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil {
		grace = min(grace, *own)
	}
	return w.client.Delete(ctx, kube.KeyOf(live), metav1.DeleteOptions{GracePeriodSeconds: &grace, Preconditions: &metav1.Preconditions{UID: &pod.UID}})
}

// lingering says why a pod is still there after its time.
func lingering(pod *corev1.Pod) []trouble {
	if pod.DeletionTimestamp == nil || time.Since(pod.DeletionTimestamp.Time) < briefly {
		return nil
	}
	if held := finalizerTroubles("Pod", pod, "Mend the controller that owns the finalizer, or remove it."); held != nil {
		return held
	}
	return []trouble{newTrouble(report.Blocked, describe("Pod", pod), "node "+pod.Spec.NodeName+" has not confirmed its end", "Check that node.", forever)}
}
