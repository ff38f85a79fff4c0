package lockout

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/apply"
	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// ReleasePods keeps a finalizer, or a grace period of more than grace seconds, from delaying the deletion of an agent's pod.
func ReleasePods(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, all []*corev1.Pod, grace int64) error {
	for _, pod := range all {
		overlong := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds > grace
		// A working controller removes its finalizer by the pod's deadline, so one that is left will stay.
		stuck := pod.DeletionTimestamp != nil && len(pod.Finalizers) > 0 && time.Since(pod.DeletionTimestamp.Time) > await.Short
		if !overlong && !stuck {
			continue
		}
		key := kube.Pods.Key(pod.Namespace, pod.Name)
		if err := Write(ctx, w, inner, 0, func(ctx context.Context) error {
			return w.Write.Each(ctx, inner.Client, []kube.Key{key}, func(_ int, live *kube.Object) error {
				switch {
				case live == nil || live.GetUID() != pod.UID:
					return nil
				case stuck:
					return apply.DropFinalizers(ctx, inner.Client, live)
				}
				return inner.Delete(ctx, key, metav1.DeleteOptions{GracePeriodSeconds: &grace, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
			})
		}); err != nil {
			return err
		}
	}
	return nil
}
