package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// removeTransient removes what the last start marked as going at a stop. What
// cannot be removed in half of the stop's remaining time is named, and keeps no workspace from stopping.
func (w *Workspace) removeTransient(ctx context.Context, inner *cluster.Connection) error {
	work, cancel := context.WithDeadline(kube.WithoutServerRetries(ctx), cluster.Halfway(ctx))
	defer cancel()
	deleted, err := w.Inventory(spec.TargetCluster, inner.Client).DeleteTransient(work)
	failed := []error{err}
	for _, key := range deleted[:min(len(deleted), report.MaxNamed)] {
		w.Report.Infof("Deleting %s %s, which goes at a stop", key.Kind, key.Name)
	}
	for _, listed := range slices.Backward(slices.Clone(w.Store.Record.Releases)) {
		if listed.Transient {
			w.Report.Infof("Uninstalling %s, which goes at a stop", listed.ReleaseName)
			failed = append(failed, w.uninstall(work, inner, listed.ReleaseName))
		}
	}
	// These end slowly, and the next start makes others of the same names.
	began := time.Now()
	for _, key := range deleted {
		if key.Kind == kube.Pods.Name() || key.Kind == kube.Claims.Name() {
			failed = append(failed, w.awaitTransientGone(work, inner, key, began))
		}
	}
	if err := errors.Join(failed...); ctx.Err() != nil || report.CauseOf(err) == report.Superseded {
		return errors.Join(err, ctx.Err())
	} else if err != nil {
		w.Report.Warnf("Not all that goes at a stop could be removed: %v", err)
	}
	return nil
}

// awaitTransientGone waits for a pod or a claim that was deleted at a given time, for as long as the pod or the claim's pods may take to end.
func (w *Workspace) awaitTransientGone(ctx context.Context, inner *cluster.Connection, key kube.Key, deleted time.Time) error {
	pods, err := kube.List[corev1.Pod](ctx, inner.Client, kube.Pods.Key(key.Namespace, ""), "")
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
	return await.Gone(ctx, w.Report, inner.Client, key, func(object *metav1.PartialObjectMetadata) []await.Trouble {
		return await.FinalizerTroubles(key.Kind, object, "")
	})
}

// awaitTransientClaimsGone sees through the deletions that the last stop began. A pod cannot use such a claim.
func (s *starter) awaitTransientClaimsGone(ctx context.Context) error {
	for _, ref := range s.Spec.TransientObjects() {
		if ref.Kind != kube.Claims.Name() {
			continue
		}
		live, err := s.inner.Get(ctx, apply.KeyOfRef(ref))
		if err == nil && live != nil && live.GetDeletionTimestamp() != nil {
			err = s.awaitClaimGone(ctx, apply.KeyOfRef(ref))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
