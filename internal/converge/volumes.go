package converge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// hostClaim returns the host's copy of a volume's claim, or nil.
func (s *starter) hostClaim(volume string) *corev1.PersistentVolumeClaim {
	return claimsOnHost(s.hostClaims.All()).find(s.build.InnerNamespace(), volume)
}

// applyVolumes makes the agents' namespace and the volumes in it, and protects them.
func (s *starter) applyVolumes(ctx context.Context) error {
	if err := s.applyInnerNamespace(ctx); err != nil {
		return err
	}
	confinement := &manifestRun{starter: s, to: s.inner.Client, target: workspace.TargetCluster}
	if err := confinement.applyInventoried(ctx, s.render.Confinement()); err != nil {
		return err
	}
	for _, volume := range s.spec.Volumes {
		if err := s.applyVolume(ctx, volume); err != nil {
			return err
		}
	}
	for _, kept := range s.render.KeptVolumes() {
		if err := s.keepVolume(ctx, kept); err != nil {
			return err
		}
	}
	return nil
}

func (s *starter) applyInnerNamespace(ctx context.Context) error {
	namespace := s.render.InnerNamespace()
	key := kube.KeyOf(namespace)
	live, err := s.inner.Get(ctx, key)
	switch {
	case err != nil:
	case live != nil && s.build.Kind.Confined() && !s.owns(live):
		err = s.notOwn(key)
	case live != nil && live.GetDeletionTimestamp() != nil:
		err = s.awaitNamespaceGone(ctx, key)
	}
	if err != nil {
		return err
	}
	if err := s.apply(ctx, s.inner.Client, []*kube.Object{namespace}, nil); err != nil {
		return err
	}
	if live != nil {
		if err := s.protectAgain(ctx, key, live, nil); err != nil {
			return err
		}
	}
	err = s.replace(ctx, s.inner.Client, s.render.Protection()...)
	if errors.Is(err, kube.ErrNotServed) {
		s.report.Warnf("Before Kubernetes 1.30 a cluster has no admission policies, so nothing keeps `kubectl delete` from the volumes and the agent.")
		return nil
	}
	return err
}

// protectAgain ends an owner's permission to delete an object, which lasts until the next start, and restores its labels.
func (s *starter) protectAgain(ctx context.Context, key kube.Key, live metav1.Object, labels map[string]string) error {
	missing := map[string]any{}
	for name, value := range labels {
		if live.GetLabels()[name] != value {
			missing[name] = value
		}
	}
	if _, allowed := live.GetAnnotations()[workspace.AnnotationAllowDelete]; !allowed && len(missing) == 0 {
		return nil
	}
	return s.patch(ctx, s.inner.Client, map[string]any{"metadata": map[string]any{
		"labels": missing, "annotations": map[string]any{workspace.AnnotationAllowDelete: nil},
	}}, key)
}

func (s *starter) applyVolume(ctx context.Context, volume workspace.Volume) error {
	key := claims.key(s.build.InnerNamespace(), volume.Name)
	claim, err := kube.Get[corev1.PersistentVolumeClaim](ctx, s.inner.Client, key)
	if err != nil {
		return err
	}
	_, recorded := s.record.Volume(volume.Name)
	goneFromHost := s.build.Kind == workspace.KindVCluster && s.held.withData().find(key.Namespace, key.Name) == nil
	if recorded && (claim == nil || claim.DeletionTimestamp != nil || goneFromHost) {
		s.report.Warnf("Volume %q was deleted outside Coder, and its files are lost. It is made anew, empty.", volume.Name)
	}
	switch {
	case claim == nil:
	case claim.DeletionTimestamp != nil:
		err = s.awaitClaimGone(ctx, key)
	case s.isBound(claim):
		if err := s.adjustVolume(ctx, volume, claim); err != nil {
			return err
		}
		return s.protectAgain(ctx, key, claim, s.render.Claim(volume).GetLabels())
	case s.isAsAsked(ctx, volume, claim):
		return s.protectAgain(ctx, key, claim, s.render.Claim(volume).GetLabels())
	default:
		// It never got storage, so it holds nothing, and a claim cannot be corrected.
		if err = s.remove(ctx, s.inner.Client, func(live metav1.Object) bool { return live.GetUID() == claim.UID }, key); err == nil {
			err = s.awaitClaimGone(ctx, key)
		}
	}
	if err != nil {
		return err
	}
	s.report.Infof("Creating volume %q (%s)", volume.Name, &volume.Size)
	return s.fenced(ctx, s.inner.Client, []kube.Key{key}, func(_ int, live *kube.Object) error {
		if live != nil {
			return nil // The ClusterResourceSet was quicker.
		}
		_, err := put(ctx, s.inner.Client, s.render.Claim(volume))
		return err
	})
}

func (s *starter) isBound(claim *corev1.PersistentVolumeClaim) bool {
	host := s.hostClaim(claim.Name)
	return claim.Spec.VolumeName != "" || claim.Status.Phase == corev1.ClaimBound || host != nil && host.Spec.VolumeName != ""
}

func classOf(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.StorageClassName == nil {
		return ""
	}
	return *claim.Spec.StorageClassName
}

// matches says whether a claim has the settings that cannot change. A volume that names no class accepts any.
func matches(claim *corev1.PersistentVolumeClaim, volume workspace.Volume) bool {
	return (volume.StorageClass == "" || classOf(claim) == volume.StorageClass) && slices.Contains(claim.Spec.AccessModes, volume.AccessMode)
}

// isAsAsked says whether a claim that has no storage yet is the one that the volume would get now.
func (s *starter) isAsAsked(ctx context.Context, volume workspace.Volume, claim *corev1.PersistentVolumeClaim) bool {
	if !matches(claim, volume) || !claim.Spec.Resources.Requests.Storage().Equal(volume.Size) {
		return false
	}
	if classOf(claim) == volume.StorageClass {
		return true
	}
	// The class is either the cluster's default, or one that an earlier template named. A dry run tells.
	probe := s.render.Claim(volume)
	probe.SetName("")
	probe.SetGenerateName("probe-")
	answer, err := s.inner.Create(ctx, kube.KeyOf(probe), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return false
	}
	defaulted, err := kube.As[corev1.PersistentVolumeClaim](answer)
	return err == nil && classOf(defaulted) == classOf(claim)
}

// adjustVolume grows a volume that holds data, and makes no other change.
func (s *starter) adjustVolume(ctx context.Context, volume workspace.Volume, claim *corev1.PersistentVolumeClaim) error {
	key := claims.key(s.build.InnerNamespace(), volume.Name)
	if _, recorded := s.record.Volume(volume.Name); !recorded && !matches(claim, volume) {
		reason := fmt.Sprintf("it has another storage class or access mode than %s asks for, and changing that would destroy it", volume.Address)
		if !s.record.Started().Completed {
			return &report.Failure{Cause: report.Data, Object: key.String(), Reason: reason, Remedy: "Restore the settings, or give the volume a new name."}
		}
		// The owner may have made it before the template had the volume.
		s.unapplied(key.String(), reason, "It is used as it is.")
	}
	size := claim.Spec.Resources.Requests.Storage()
	if size.Cmp(volume.Size) > 0 {
		s.report.Warnf("Volume %q keeps its %s and its files, since it cannot shrink to the template's %s.", volume.Name, size, &volume.Size)
	}
	if size.Cmp(volume.Size) >= 0 {
		return nil
	}
	grown := map[string]any{"spec": map[string]any{"resources": map[string]any{"requests": map[string]any{"storage": volume.Size.String()}}}}
	judge, judged := s.inner.Client, key
	if host := s.hostClaim(volume.Name); host != nil {
		// vcluster would accept the new size and then fail for ever to pass it on.
		judge, judged = s.client, claims.key(s.namespace, host.Name)
	}
	err := untilSettled(ctx, func() error {
		_, err := judge.Patch(ctx, judged, &kube.Object{Object: grown}, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	if isStatus(err) && !kube.Transient(err) && !isRace(err) {
		s.report.Warnf("Volume %q keeps its %s and its files, since it cannot grow to %s: %v", volume.Name, size, &volume.Size, err)
		return nil
	}
	if err != nil {
		return err
	}
	s.report.Infof("Growing volume %q from %s to %s", volume.Name, size, &volume.Size)
	err = s.patch(ctx, s.inner.Client, grown, key)
	if apierrors.IsInvalid(err) && refusingHook(err.Error()) == "" {
		s.report.Warnf("Volume %q keeps its %s and its files, since it cannot grow to %s: %v", volume.Name, size, &volume.Size, err)
		return nil
	}
	return err
}

// keepVolume tells of a volume that has left the template, and forgets it once its owner has deleted it.
func (s *starter) keepVolume(ctx context.Context, volume workspace.Volume) error {
	claim, err := s.inner.Get(ctx, claims.key(s.build.InnerNamespace(), volume.Name))
	if err != nil {
		return err
	}
	if claim != nil {
		s.report.Warnf("Volume %q is no longer in the template. It is kept, with its files; to free its %s, run: %s",
			volume.Name, &volume.Size, s.build.DeleteCommand(volume.Name))
		return nil
	}
	return s.remember(ctx, func(record *workspace.Record) {
		record.Volumes = slices.DeleteFunc(record.Volumes, func(v workspace.Volume) bool { return v.Name == volume.Name })
	})
}

// rememberVolumes records the volumes that now have storage, at the size that they got.
func (s *starter) rememberVolumes(ctx context.Context, inner *kube.View[corev1.PersistentVolumeClaim]) error {
	return s.remember(ctx, func(record *workspace.Record) {
		for _, volume := range s.spec.Volumes {
			if claim := inner.Get(volume.Name); claim != nil && s.isBound(claim) {
				volume.Size = *claim.Spec.Resources.Requests.Storage()
				record.SetVolume(volume)
			}
		}
	})
}
