// Package lockout clears away what an owner has set up in their cluster that keeps the
// agent or the kubeconfig from them. The owner could not get in to do so themselves.
package lockout

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Write repeats writes that the owner needs to get in or out, and clears away what
// refuses them. A webhook of the template's gets until patience is over to start.
func Write(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, patience time.Duration, write func(context.Context) error) error {
	if !w.OwnerHasAccess() {
		return write(ctx)
	}
	var cleared time.Time
	for began, backoff := time.Now(), kube.Backoff(); ; {
		refusal := write(kube.WithoutServerRetries(ctx))
		if !kube.IsStatus(refusal) {
			return refusal
		}
		switch changed, err := Clear(ctx, w, inner, kube.RefusalOf(refusal), time.Since(began) < patience); {
		case err != nil:
			return err
		case changed:
			cleared = time.Now()
		case time.Since(cleared) < await.Short:
			// The API server takes a moment to honour the change.
		case !kube.Transient(refusal) || time.Since(began) > apply.WebhookPatience+await.Short:
			return refusal
		}
		if kube.Pause(ctx, backoff()) != nil {
			return refusal
		}
	}
}

// Clear removes the cause of a refusal, if it is the owner's doing, and says whether it did.
func Clear(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, refusal kube.Refusal, patient bool) (bool, error) {
	switch {
	case refusal.ByHook():
		waited := patient && refusal.Cause == kube.WebhookDown
		return Exempt(ctx, w, inner, func(h Hook) bool { return h.name == refusal.Name && (!waited || !w.Build.Owns(h.Object)) })
	case refusal.Cause == kube.QuotaExceeded && refusal.Name != "":
		var keys []kube.Key
		for _, namespace := range append(w.AgentNamespaces(), w.Build.AccessNamespace()) {
			keys = append(keys, kube.Quotas.Key(namespace, refusal.Name))
		}
		return deleteOwnersObjects(ctx, w, inner, keys...)
	case refusal.Cause == kube.OutsideLimitRange:
		keys, err := w.InAgentNamespaces("", kube.LimitRanges).Keys(ctx, inner.Client)
		if err != nil {
			return false, err
		}
		return deleteOwnersObjects(ctx, w, inner, keys...)
	case refusal.Cause == kube.PodSecurity && refusal.Name != "":
		for _, namespace := range w.AgentNamespaces() {
			if removed, err := removePodSecurity(ctx, w, inner, namespace, refusal.Name); removed || err != nil {
				return removed, err
			}
		}
	}
	return false, nil
}

// deleteOwnersObjects deletes those of the objects that are not the template's. They must hold no data.
func deleteOwnersObjects(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, keys ...kube.Key) (removed bool, err error) {
	err = w.Write.Each(ctx, inner.Client, keys, func(i int, live *kube.Object) error {
		if live == nil || w.Build.Owns(live) {
			return nil
		}
		if err := apply.DeleteNow(ctx, inner.Client, live); err != nil {
			return err
		}
		removed = true
		w.Report.Note(keys[i].String(), "it kept the agent from starting, so it was deleted", "Use another namespace for your own work.")
		return nil
	})
	return removed, err
}

// removePodSecurity takes a level from an agent's namespace, if it was put there by hand.
func removePodSecurity(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, namespace, level string) (bool, error) {
	key := kube.Namespaces.Key("", namespace)
	live, err := inner.Get(ctx, key)
	if err != nil || live == nil || live.GetLabels()[spec.LabelPodSecurity] != level || w.Store.Record.Lists(spec.RefTo(spec.TargetCluster, live)) {
		return false, err
	}
	if inner.Syncer != nil {
		// The refusal may come from the host, by way of the syncer. That level is the template's, and not the owner's.
		if enforced, err := inner.Syncer.PodSecurity(ctx); err != nil || enforced == level {
			return false, err
		}
	}
	w.Report.Note(key.String(), "its label "+spec.LabelPodSecurity+"="+level+" kept the agent from starting, so it was removed", "Use another namespace for your own work.")
	return true, w.Write.Patch(ctx, inner.Client, map[string]any{"metadata": map[string]any{"labels": map[string]any{spec.LabelPodSecurity: nil}}}, key)
}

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
