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
	if err := w.endAllPods(ctx); err != nil {
		return err
	}
	// While this Secret exists, the provider's one worker (v0.2.2) dials the sleeper
	// every 5 s, for up to 10 s. The control plane writes it again when it wakes.
	if err := w.remove(ctx, w.client, always, secrets.key(w.namespace, "vc-"+workspace.ClusterName)); err != nil {
		return err
	}
	held, err := w.cluster().claims(ctx, nil)
	if kept := held.withData(); len(kept) > 0 {
		w.report.Infof("No pod remains. These claims do: %s", kept)
	} else if err == nil {
		w.report.Infof("No pod remains, and the cluster has no claim")
	}
	return err
}

// endAllPods ends the control plane and the pods that it synced, and then its etcd if it has one.
func (w *Workspace) endAllPods(ctx context.Context) error {
	if err := w.scale(ctx, w.client, 0, w.statefulSetKey()); err != nil {
		return err
	}
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[corev1.Pod](watcher, w.client, pods.key(w.namespace, ""), "")
	if err := w.drain(ctx, watcher, view); err != nil {
		return err
	}
	if etcd, err := w.client.Get(ctx, w.etcdKey()); err != nil || etcd == nil {
		return err
	}
	if err := w.scale(ctx, w.client, 0, w.etcdKey()); err != nil {
		return err
	}
	return w.await(ctx, watcher, "the cluster's etcd to end", func() (outlook, error) {
		now := outlook{done: true}
		for _, pod := range view.All() {
			if controller := metav1.GetControllerOf(pod); !isSynced(pod) && controller != nil && controller.Name == workspace.EtcdName {
				now = outlook{troubles: append(now.troubles, lingering(pod)...)}
			}
		}
		if now.done {
			return now, nil
		}
		// A newer start keeps etcd up, and this wait would never end.
		_, err := w.fence(ctx)
		return now, err
	})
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
	values.ScaleToZero()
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
func (w *Workspace) drain(ctx context.Context, watcher *kube.Watcher, view *kube.View[corev1.Pod]) error {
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
		return now, w.fenced(ctx, w.client, doomed, func(_ int, live *kube.Object) error { return evict(ctx, w.client, live) })
	})
}

// evict deletes a pod with at most [drainGrace].
func evict(ctx context.Context, client *kube.Client, live *kube.Object) error {
	pod, err := kube.As[corev1.Pod](live)
	if err != nil || pod == nil {
		return err
	}
	grace := int64(drainGrace)
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil {
		grace = min(grace, *own)
	}
	return client.Delete(ctx, kube.KeyOf(live), metav1.DeleteOptions{GracePeriodSeconds: &grace, Preconditions: &metav1.Preconditions{UID: &pod.UID}})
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
