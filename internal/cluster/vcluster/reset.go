package vcluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// A reset deletes the control plane's claims, which hold the cluster's objects, and the owner's claims.
// It works on the host alone, so nothing that the owner has done to the cluster is in its way.

// annotationHostName is one of those by which vcluster (0.31 to 0.36) knows its own copy of an object. It deletes
// a copy that has no original only if that has them all. It takes up one that lacks this, and annotates it again.
const annotationHostName = "vcluster.loft.sh/object-host-name"

// volumes returns the template's, and those that have left it.
func (s *starter) volumes() []spec.Volume {
	return slices.Concat(s.Spec.Volumes, s.Render.KeptVolumes())
}

// emptyCluster does the first half of a reset that was asked for, or that an earlier start has begun.
func (s *starter) emptyCluster(ctx context.Context) error {
	asked := s.Spec.Cluster.Reset && s.Store.Record.Ran()
	if !asked && s.Store.Record.Reset == nil {
		return nil
	}
	if asked {
		s.Report.Infof("Resetting the cluster")
	} else if held, err := s.Claims(ctx, nil); err != nil {
		return err
	} else if !s.reviewInterruptedReset(held) {
		return s.Store.Update(ctx, func(stored *record.Record) { stored.Reset = nil })
	}
	if err := s.installer().sleep(ctx, func(ctx context.Context) error { return s.endAllPods(ctx, s.NewEnding(cluster.Halfway(ctx))) }); err != nil {
		return err
	}
	held, err := s.Claims(ctx, nil)
	if err != nil {
		return err
	}
	if asked {
		var reset record.Reset
		for _, claim := range claims.LostToReset(held, s.Build.Layout, s.volumes()) {
			reset.Claims = append(reset.Claims, claim.Object.UID)
		}
		if err := s.Store.Update(ctx, func(stored *record.Record) { stored.Reset = &reset }); err != nil {
			return err
		}
	}
	var kept []kube.Key
	for _, claim := range s.survivors(held).Where(claims.Claim.IsWorkload) {
		s.Report.Infof("The reset keeps %s, with its files", claim)
		kept = append(kept, kube.Claims.Key(s.Build.Namespace, claim.Object.Name))
	}
	if err := s.Write.Patch(ctx, s.Client, map[string]any{"metadata": map[string]any{"annotations": map[string]any{annotationHostName: nil}}}, kept...); err != nil {
		return err
	}
	for _, claim := range held.Where(func(c claims.Claim) bool { return s.resetDeletes(c.Object) }) {
		if claim.IsWorkload() {
			s.Report.Warnf("The reset destroys the claim %s, with its files.", claim)
		}
		if err := s.DeleteAndAwait(ctx, kube.Claims.Key(s.Build.Namespace, claim.Object.Name), s.resetDeletes); err != nil {
			return err
		}
	}
	s.TellOfRetainedVolumes(ctx)
	return nil
}

// reviewInterruptedReset says whether this start must finish an earlier one's reset.
func (s *starter) reviewInterruptedReset(held claims.Inventory) (finish bool) {
	switch reset := s.Store.Record.Reset; {
	case reset == nil:
		return false
	case isUntouched(*reset, held):
		s.Report.Warnf("An earlier start was interrupted before its reset had deleted anything, so the cluster stays as it was.")
		return false
	}
	s.Report.Warnf("An earlier start was interrupted while it reset the cluster, so this one finishes the reset.")
	return true
}

// isUntouched says that a reset has claims to delete, and that all of them are still whole.
func isUntouched(reset record.Reset, held claims.Inventory) bool {
	whole := held.Where(func(c claims.Claim) bool { return slices.Contains(reset.Claims, c.Object.UID) && !c.Deleting() })
	return len(whole) > 0 && len(whole) == len(reset.Claims)
}

func (s *starter) resetDeletes(claim metav1.Object) bool {
	reset := s.Store.Record.Reset
	return reset != nil && slices.Contains(reset.Claims, claim.GetUID())
}

// survivors returns the claims that outlast the reset under way.
func (s *starter) survivors(held claims.Inventory) claims.Inventory {
	return held.Where(func(c claims.Claim) bool { return !s.resetDeletes(c.Object) })
}

// returnVolumes does the second half of a reset. It makes each volume's claim in the empty cluster, and vcluster joins it to the host's.
func (s *starter) returnVolumes(ctx context.Context) error {
	if s.Store.Record.Reset == nil {
		return nil
	}
	var objects []*kube.Object
	for _, volume := range s.volumes() {
		namespace := s.Build.Resolve(volume.Namespace)
		if onHost := s.host.Before.Find(namespace, volume.Name); onHost != nil {
			volume.Size = *onHost.Spec.Resources.Requests.Storage()
			claim := s.Render.Claim(volume)
			claim.SetAnnotations(spec.Overlay(claim.GetAnnotations(), map[string]string{spec.AnnotationStorageClass: volume.StorageClass}))
			objects = append(objects, kube.FromTyped("v1", "Namespace", &corev1.Namespace{
				ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: spec.Labels(s.Build.WorkspaceID)},
			}), claim)
		}
	}
	if err := s.Write.Each(ctx, s.inner.Client, kube.KeysOf(objects), func(i int, _ *kube.Object) error {
		// vcluster may have been quicker.
		if _, err := s.inner.Create(ctx, kube.KeyOf(objects[i]), objects[i], metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	}); err != nil {
		return err
	}
	return s.Store.Update(ctx, func(stored *record.Record) { stored.Reset = nil })
}
