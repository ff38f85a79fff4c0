package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/apply"
	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

// removeTransient removes what the last start marked as going at a stop. What
// cannot be removed within the limit is named, and keeps no workspace from stopping.
func (w *Workspace) removeTransient(ctx context.Context, inner *cluster.Connection, limit time.Duration) error {
	work, cancel := context.WithTimeout(kube.WithoutServerRetries(ctx), limit)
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
	patient, cancel := context.WithTimeout(work, apply.EvictionGrace*time.Second+await.Long)
	defer cancel()
	for _, key := range deleted {
		if key.Kind == kube.Pods.Name() || key.Kind == kube.Claims.Name() {
			failed = append(failed, await.Gone(patient, w.Report, inner.Client, key, func(object *metav1.PartialObjectMetadata) []await.Trouble {
				return await.FinalizerTroubles(key.Kind, object, "")
			}))
		}
	}
	if err := errors.Join(failed...); ctx.Err() != nil || report.CauseOf(err) == report.Superseded {
		return errors.Join(err, ctx.Err())
	} else if err != nil {
		w.Report.Warnf("Not all that goes at a stop could be removed: %v", err)
	}
	return nil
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
