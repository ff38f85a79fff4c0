package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/helmrelease"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// RemoveTransient removes what the last start marked as going at a stop. What
// cannot be removed in half of the stop's remaining time is named, and keeps no workspace from stopping.
func RemoveTransient(ctx context.Context, t cluster.Target) error {
	work, cancel := context.WithDeadline(kube.WithoutServerRetries(ctx), cluster.Halfway(ctx))
	defer cancel()
	deleted, err := t.Inventory(spec.TargetCluster, t.Inner.Client).DeleteTransient(work)
	failed := []error{err}
	for _, key := range deleted[:min(len(deleted), report.MaxNamed)] {
		t.Report.Infof("Deleting %s %s, which goes at a stop", key.Kind, key.Name)
	}
	for _, listed := range slices.Backward(slices.Clone(t.Store.Record.Releases)) {
		if listed.Transient {
			t.Report.Infof("Uninstalling %s, which goes at a stop", listed.ReleaseName)
			failed = append(failed, helmrelease.Uninstall(work, t, listed.ReleaseName))
		}
	}
	// These end slowly, and the next start makes others of the same names.
	began := time.Now()
	for _, key := range deleted {
		if key.Kind == kube.Pods.Name() || key.Kind == kube.Claims.Name() {
			failed = append(failed, awaitTransientGone(work, t, key, began))
		}
	}
	if err := errors.Join(failed...); ctx.Err() != nil || report.CauseOf(err) == report.Superseded {
		return errors.Join(err, ctx.Err())
	} else if err != nil {
		t.Report.Warnf("Not all that goes at a stop could be removed: %v", err)
	}
	return nil
}

// awaitTransientGone waits for a pod or a claim that was deleted at a given time, for as long as the pod or the claim's pods may take to end.
func awaitTransientGone(ctx context.Context, t cluster.Target, key kube.Key, deleted time.Time) error {
	pods, err := kube.List[corev1.Pod](ctx, t.Inner.Client, kube.Pods.Key(key.Namespace, ""), "")
	if err != nil {
		return err
	}
	var grace int64
	for _, pod := range pods {
		if key == kube.Pods.Key(pod.Namespace, pod.Name) || key.Kind == kube.Claims.Name() && workload.Mounts(&pod.Spec, key.Name) {
			grace = max(grace, cluster.OwnGrace(pod))
		}
	}
	ctx, cancel := context.WithDeadline(ctx, deleted.Add(time.Duration(grace)*time.Second+await.Long))
	defer cancel()
	return await.Gone(ctx, t.Report, t.Inner.Client, key, func(object *metav1.PartialObjectMetadata) []await.Trouble {
		return await.FinalizerTroubles(key.Kind, object, "")
	})
}
