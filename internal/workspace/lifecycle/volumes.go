package lifecycle

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// hostClaim returns the host's copy of a volume's claim, or nil.
func (s *starter) hostClaim(volume spec.Volume) *corev1.PersistentVolumeClaim {
	return claims.OnHost(s.handle.Host.Claims.All()).Find(s.Build.Resolve(volume.Namespace), volume.Name)
}

// missingVolume returns the PersistentVolume that a volume's claim has lost, or "". claim may be nil.
// In a virtual cluster only the host's copy can tell, since the claim's own status lags behind it.
func (s *starter) missingVolume(volume spec.Volume, claim *corev1.PersistentVolumeClaim) string {
	missing := claims.MissingVolume(claim)
	if s.handle.Host.Claims != nil {
		missing = claims.MissingVolume(s.hostClaim(volume))
	}
	if claim == nil || claim.Spec.VolumeName != missing {
		return ""
	}
	return missing
}

func (w *Workspace) claimKey(volume spec.Volume) kube.Key {
	return kube.Claims.Key(w.Build.Resolve(volume.Namespace), volume.Name)
}

// applyVolumes makes the agents' namespace and the volumes in it, and protects them.
func (s *starter) applyVolumes(ctx context.Context) error {
	if err := s.applyInnerNamespace(ctx); err != nil {
		return err
	}
	if err := s.createPrerequisites(ctx); err != nil {
		return err
	}
	if err := s.Inventory(spec.TargetCluster, s.inner.Client).Apply(ctx, s.kind.InnerObjects(s.Render)); err != nil {
		return err
	}
	if err := s.awaitTransientClaimsGone(ctx); err != nil {
		return err
	}
	for _, volume := range s.Spec.Volumes {
		if err := s.applyVolume(ctx, volume); err != nil {
			return err
		}
	}
	for _, kept := range s.Render.KeptVolumes() {
		if err := s.keepVolume(ctx, kept); err != nil {
			return err
		}
	}
	return nil
}

// decideVolume completes a volume's state from the record, and returns its action. The error is that of [refuseClaim].
func (s *starter) decideVolume(volume spec.Volume, state volumeState) (volumeAction, error) {
	state.startedBefore = s.Store.Record.Started().Completed
	_, state.recorded = s.Store.Record.Volume(volume.ID())
	if state.lost() {
		s.Report.Warnf("Volume %q was deleted %s, and its files are lost. It is made anew, empty.", volume.ID(), s.Store.Record.HowDeleted())
		if state.missingVolume != "" {
			s.Report.Warnf("Volume %q had the PersistentVolume %s. If its StorageClass retained that or its disk, the operator can still copy the files from it.", volume.ID(), state.missingVolume)
		}
	}
	action, object := state.actionFor(volume), s.claimKey(volume).String()
	mismatch := fmt.Sprintf("it has another storage class or access mode than %s asks for, and changing that would destroy it", volume.Address)
	if action == refuseClaim {
		return action, &report.Failure{Cause: report.Data, Object: object, Reason: mismatch, Remedy: "Restore the settings, or give the volume a new name."}
	}
	if action == adoptClaim {
		s.Report.Note(object, mismatch, "It is used as it is.")
	}
	return action, nil
}

func (s *starter) applyVolume(ctx context.Context, volume spec.Volume) error {
	key := s.claimKey(volume)
	claim, err := kube.Get[corev1.PersistentVolumeClaim](ctx, s.inner.Client, key)
	if err != nil {
		return err
	}
	action, err := s.decideVolume(volume, volumeState{
		claim: claim, hostCopy: s.hostClaim(volume), missingVolume: s.missingVolume(volume, claim),
		goneFromHost: s.handle.Host.Claims != nil && s.handle.Host.Before.WithData().Find(key.Namespace, key.Name) == nil,
	})
	if action == keepIfDefaultClass && !s.hasDefaultClass(ctx, volume, claim) {
		action = replaceClaim
	}
	switch action {
	case refuseClaim:
		return err
	case adoptClaim, growClaim:
		if err := s.growVolume(ctx, volume, claim); err != nil {
			return err
		}
		fallthrough
	case keepClaim, keepIfDefaultClass:
		return s.protectAgain(ctx, key, claim, s.Render.Claim(volume))
	case replaceClaim, replaceLost:
		if err := s.Write.Delete(ctx, s.inner.Client, func(live metav1.Object) bool { return live.GetUID() == claim.UID }, key); err != nil {
			return err
		}
		fallthrough
	case createWhenGone:
		if err := s.awaitClaimGone(ctx, key); err != nil {
			return err
		}
	case createClaim:
	}
	s.madeAnew[volume.ID()] = true
	s.Report.Infof("Creating volume %q (%s)", volume.ID(), &volume.Size)
	return s.Write.Each(ctx, s.inner.Client, []kube.Key{key}, func(_ int, live *kube.Object) error {
		if live != nil {
			return nil // The ClusterResourceSet was quicker.
		}
		claim := s.Render.Claim(volume)
		claim.SetAnnotations(spec.Overlay(claim.GetAnnotations(), map[string]string{spec.AnnotationStorageClass: volume.StorageClass}))
		_, err := kube.Put(ctx, s.inner.Client, claim)
		return err
	})
}

// hasDefaultClass says whether a claim has the class that the cluster would give the volume now. A dry run tells.
func (s *starter) hasDefaultClass(ctx context.Context, volume spec.Volume, claim *corev1.PersistentVolumeClaim) bool {
	probe := s.Render.Claim(volume)
	probe.SetName("")
	probe.SetGenerateName("probe-")
	answer, err := s.inner.Create(ctx, kube.KeyOf(probe), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return false
	}
	defaulted, err := kube.As[corev1.PersistentVolumeClaim](answer)
	return err == nil && claims.ClassOf(defaulted) == claims.ClassOf(claim)
}

// mustGrow says whether the template asks for more than a claim has. It warns if the template asks for less.
func (s *starter) mustGrow(volume spec.Volume, claim *corev1.PersistentVolumeClaim) bool {
	size := claim.Spec.Resources.Requests.Storage()
	if size.Cmp(volume.Size) > 0 {
		s.Report.Warnf("Volume %q keeps its %s and its files, since it cannot shrink to the template's %s.", volume.ID(), size, &volume.Size)
	}
	return size.Cmp(volume.Size) < 0
}

// growVolume grows a volume that holds data. One that cannot get the template's size keeps its own, with a warning.
func (s *starter) growVolume(ctx context.Context, volume spec.Volume, claim *corev1.PersistentVolumeClaim) error {
	if !s.mustGrow(volume, claim) {
		return nil
	}
	key, size := s.claimKey(volume), claim.Spec.Resources.Requests.Storage()
	grown := map[string]any{"spec": map[string]any{"resources": map[string]any{"requests": map[string]any{"storage": volume.Size.String()}}}}
	decider, decided := s.inner.Client, key
	if host := s.hostClaim(volume); host != nil {
		// Ask the host. A virtual cluster would accept any size, and then fail for ever to pass it on.
		decider, decided = s.Client, kube.Claims.Key(s.Build.Namespace, host.Name)
	}
	err := kube.RetryOnConflict(ctx, func() error {
		_, err := decider.Patch(ctx, decided, &kube.Object{Object: grown}, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	if kube.IsStatus(err) && !kube.Transient(err) && !kube.IsConflict(err) {
		s.Report.Warnf("Volume %q keeps its %s and its files, since it cannot grow to %s: %v", volume.ID(), size, &volume.Size, err)
		return nil
	}
	if err != nil {
		return err
	}
	s.Report.Infof("Growing volume %q from %s to %s", volume.ID(), size, &volume.Size)
	err = s.Write.Patch(ctx, s.inner.Client, grown, key)
	if apierrors.IsInvalid(err) && apply.RefusingHook(err.Error()) == "" {
		s.Report.Warnf("Volume %q keeps its %s and its files, since it cannot grow to %s: %v", volume.ID(), size, &volume.Size, err)
		return nil
	}
	return err
}

// keepVolume tells of a volume that has left the template, and forgets it once its owner has deleted it.
func (s *starter) keepVolume(ctx context.Context, volume spec.Volume) error {
	claim, err := s.inner.Get(ctx, s.claimKey(volume))
	if err != nil {
		return err
	}
	if claim != nil {
		s.Report.Warnf("Volume %q is no longer in the template. It is kept, with its files; to free its %s, run: %s",
			volume.ID(), &volume.Size, s.Build.DeleteCommand(volume))
		return nil
	}
	return s.Store.Update(ctx, func(record *record.Record) {
		record.Volumes = slices.DeleteFunc(record.Volumes, func(v spec.Volume) bool { return v.ID() == volume.ID() })
	})
}

// rememberVolumes records the volumes that now have storage, at the size that they got.
func (s *starter) rememberVolumes(ctx context.Context, inner *kube.View[corev1.PersistentVolumeClaim]) error {
	return s.Store.Update(ctx, func(record *record.Record) {
		for _, volume := range s.Spec.Volumes {
			if claim := inner.In(s.Build.Resolve(volume.Namespace), volume.Name); claim != nil && isBound(claim, s.hostClaim(volume)) {
				volume.Size = *claim.Spec.Resources.Requests.Storage()
				record.SetVolume(volume)
			}
		}
	})
}
