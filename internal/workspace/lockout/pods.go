package lockout

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
)

// ReleasePods keeps a finalizer from delaying the deletion of an agent's pod beyond its grace period.
func ReleasePods(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, all []*corev1.Pod) error {
	for _, pod := range all {
		// A working controller removes its finalizer by the pod's deadline, so one that is left will stay.
		if pod.DeletionTimestamp == nil || len(pod.Finalizers) == 0 || time.Since(pod.DeletionTimestamp.Time) <= await.Short {
			continue
		}
		if err := Write(ctx, w, inner, 0, func(ctx context.Context) error {
			return w.Write.Each(ctx, inner.Client, []kube.Key{kube.Pods.Key(pod.Namespace, pod.Name)}, func(_ int, live *kube.Object) error {
				if live == nil || live.GetUID() != pod.UID {
					return nil
				}
				return apply.DropFinalizers(ctx, inner.Client, live)
			})
		}); err != nil {
			return err
		}
	}
	return nil
}
