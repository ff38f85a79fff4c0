package snapshot

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// MountAhead starts a restore's pods for the chosen claims that are mounted already, so that they come up while
// the archive is checked. That pauses nothing and changes no file. What fails here is tried again, and reported, by the restore.
func (c *Cluster) MountAhead(ctx context.Context, choice Choice) (unmount func()) {
	site, claims, err := c.siteAndClaims(kube.FromCache(ctx))
	if err == nil {
		c.ahead, _ = site.Start(ctx, mountedClaims(claims, site.Users, choice)...)
	}
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
		defer cancel()
		_ = site.Close(ctx, c.ahead) // The next snapshot or restore removes a pod that is left.
	}
}

// mountedClaims returns the chosen claims that a running pod has, and that a second one on its node can have too.
func mountedClaims(claims []*corev1.PersistentVolumeClaim, pods []*corev1.Pod, choice Choice) (mounts []transfer.Mount) {
	for _, claim := range claims {
		isBlock := claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock
		object := kube.FromTyped("v1", kube.Claims.Name(), claim)
		if isBlock || slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) || !choice.hasFiles(object) {
			continue
		}
		if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Namespace == claim.Namespace && pod.Status.Phase == corev1.PodRunning && workload.Mounts(&pod.Spec, claim.Name)
		}); i >= 0 {
			mounts = append(mounts, transfer.Mount{Claim: kube.KeyOf(object), Node: pods[i].Spec.NodeName})
		}
	}
	return mounts
}
