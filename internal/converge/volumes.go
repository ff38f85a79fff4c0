package converge

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// vcluster's annotations on the host's copy of an object.
const (
	annotationInnerName      = "vcluster.loft.sh/object-name"
	annotationInnerNamespace = "vcluster.loft.sh/object-namespace"
)

// hostClaim returns the host's copy of a volume's claim, or nil.
func (s *starter) hostClaim(volume string) *corev1.PersistentVolumeClaim {
	for _, claim := range s.hostClaims.All() {
		if claim.Annotations[annotationInnerNamespace] == s.build.InnerNamespace() && claim.Annotations[annotationInnerName] == volume {
			return claim
		}
	}
	return nil
}

// boundVolumes names the volumes that have storage on the host.
func (s *starter) boundVolumes() []string {
	var names []string
	for _, claim := range s.hostClaims.All() {
		if claim.Annotations[annotationInnerNamespace] == s.build.InnerNamespace() && claim.Spec.VolumeName != "" && claim.DeletionTimestamp == nil {
			names = append(names, claim.Annotations[annotationInnerName])
		}
	}
	return names
}

func (s *starter) applyVolumes(ctx context.Context) error {
	namespace := s.render.InnerNamespace()
	key := kube.KeyOf(namespace)
	live, err := s.inner.Get(ctx, key)
	if err != nil {
		return err
	}
	if live != nil && live.GetDeletionTimestamp() != nil {
		if err := awaitGone(ctx, s.Workspace, s.inner.Client, key, namespaceTroubles); err != nil {
			return err
		}
	}
	if live != nil && s.build.Kind.Confined() && !s.owns(live) {
		return s.notOwn(key)
	}
	if err := s.apply(ctx, s.inner.Client, []*kube.Object{namespace}, nil); err != nil {
		return err
	}
	if err := s.applyInventoried(ctx, s.inner.Client, workspace.TargetCluster, s.render.Confinement()); err != nil {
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

func (s *starter) applyVolume(ctx context.Context, volume workspace.Volume) error {
	key := claims.key(s.build.InnerNamespace(), volume.Name)
	claim, err := kube.Get[corev1.PersistentVolumeClaim](ctx, s.inner.Client, key)
	if err != nil {
		return err
	}
	_, recorded := s.record.Volume(volume.Name)
	hollow := s.build.Kind == workspace.KindVCluster && !slices.Contains(s.stored, volume.Name)
	if recorded && (claim == nil || claim.DeletionTimestamp != nil || hollow) {
		s.report.Warnf("Volume %q was deleted outside Coder, and its files are lost. It is made anew, empty.", volume.Name)
	}
	switch {
	case claim == nil:
	case claim.DeletionTimestamp != nil:
		err = s.awaitClaimGone(ctx, key)
	case s.isBound(claim):
		return s.adjustVolume(ctx, volume, claim)
	case matches(claim, volume) && claim.Spec.Resources.Requests.Storage().Equal(volume.Size):
		return nil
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

// matches says whether a claim has the settings that cannot change.
func matches(claim *corev1.PersistentVolumeClaim, volume workspace.Volume) bool {
	class := ""
	if claim.Spec.StorageClassName != nil {
		class = *claim.Spec.StorageClassName
	}
	// A bound claim may have been given the default class.
	sameClass := class == volume.StorageClass || volume.StorageClass == "" && claim.Spec.VolumeName != ""
	return sameClass && slices.Contains(claim.Spec.AccessModes, volume.AccessMode)
}

func (s *starter) awaitClaimGone(ctx context.Context, key kube.Key) error {
	// A pod that uses the claim would hold it for ever.
	if err := s.stopAgents(ctx, s.inner); err != nil {
		return err
	}
	return awaitGone(ctx, s.Workspace, s.inner.Client, key, func(claim *corev1.PersistentVolumeClaim) []trouble {
		return finalizerTroubles(key.Kind, claim, "Delete the pods that use it.")
	})
}

// adjustVolume grows a volume that holds data, and refuses any other change.
func (s *starter) adjustVolume(ctx context.Context, volume workspace.Volume, claim *corev1.PersistentVolumeClaim) error {
	key := claims.key(s.build.InnerNamespace(), volume.Name)
	if _, recorded := s.record.Volume(volume.Name); !recorded && !matches(claim, volume) {
		return &report.Failure{
			Cause: report.Data, Object: key.String(),
			Reason: fmt.Sprintf("it has another storage class or access mode than %s asks for, and changing that would destroy it", volume.Address),
			Remedy: "Restore the settings, or give the volume a new name.",
		}
	}
	size := claim.Spec.Resources.Requests.Storage()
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
	return s.patch(ctx, s.inner.Client, grown, key)
}

// keepVolume tells of a volume that has left the template, and forgets it once its owner has deleted it.
func (s *starter) keepVolume(ctx context.Context, volume workspace.Volume) error {
	claim, err := s.inner.Get(ctx, claims.key(s.build.InnerNamespace(), volume.Name))
	if err != nil {
		return err
	}
	if claim != nil {
		s.report.Warnf("Volume %q is no longer in the template. It is kept, with its files; to free its %s, run: kubectl -n %s delete pvc %s",
			volume.Name, &volume.Size, s.build.InnerNamespace(), volume.Name)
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
				if size := claim.Spec.Resources.Requests.Storage(); size.Cmp(volume.Size) < 0 {
					volume.Size = *size
				}
				record.SetVolume(volume)
			}
		}
	})
}
