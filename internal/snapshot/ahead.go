package snapshot

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

// MountAhead starts a restore's pods for the chosen claims that are mounted already, so that they come up while
// the archive is checked. That pauses nothing and changes no file. What fails here is tried again, and reported, by the restore.
func (c *Cluster) MountAhead(ctx context.Context, choice Choice) (unmount func()) {
	if site, err := c.site(ctx); err == nil {
		for _, mount := range c.mountedClaims(ctx, choice) {
			volume, _ := site.Start(ctx, mount)
			c.ahead = append(c.ahead, volume)
		}
	}
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
		defer cancel()
		for _, volume := range c.ahead {
			_ = volume.Close(ctx) // The next snapshot or restore removes a pod that is left.
		}
	}
}

// mountedClaims returns the chosen claims that a running pod has, and that a second one on its node can have too.
func (c *Cluster) mountedClaims(ctx context.Context, choice Choice) (mounts []transfer.Mount) {
	pods, _ := kube.List[corev1.Pod](ctx, c.Client, kube.Pods.Key(c.scope(), ""), "!"+transfer.Label)
	claims, _ := kube.List[corev1.PersistentVolumeClaim](ctx, c.Client, kube.Claims.Key(c.scope(), ""), "")
	for _, claim := range claims {
		isBlock := claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock
		object := kube.FromTyped("v1", kube.Claims.Name(), claim)
		if isBlock || slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) || !choice.hasFiles(object) {
			continue
		}
		if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return runsWith(pod, claim) }); i >= 0 {
			mounts = append(mounts, transfer.Mount{Claim: kube.KeyOf(object), Node: pods[i].Spec.NodeName})
		}
	}
	return mounts
}

func runsWith(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	return pod.Namespace == claim.Namespace && pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name
	})
}
