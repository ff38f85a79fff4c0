package snapshot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// mounting is what a restore knows about its pods before it pauses anything.
type mounting struct {
	ahead []transfer.Volume
	// restoring has the claims and the workloads that the cluster may still lack. It is nil for a snapshot.
	restoring *Plan
}

// pods returns those that are not a transfer's.
func (c Cluster) pods(ctx context.Context) ([]*corev1.Pod, error) {
	return kube.List[corev1.Pod](ctx, c.Client, kube.Pods.Key(c.scope(), ""), "!"+transfer.Label)
}

// site takes the image from the agent, since the nodes can pull that one.
func (c Cluster) site(ctx context.Context) (transfer.Site, error) {
	site, _, err := c.siteAndClaims(ctx)
	return site, err
}

func (c Cluster) siteAndClaims(ctx context.Context) (site transfer.Site, claims []*corev1.PersistentVolumeClaim, _ error) {
	site = transfer.Site{Client: c.Client, Report: c.Report, WorkspaceID: c.WorkspaceID, Image: c.Image, Ahead: c.ahead}
	var listing errgroup.Group
	listing.Go(func() (err error) {
		site.Users, err = c.pods(ctx)
		return err
	})
	listing.Go(func() (err error) {
		claims, err = kube.List[corev1.PersistentVolumeClaim](ctx, c.Client, kube.Claims.Key(c.scope(), ""), "")
		return err
	})
	if err := listing.Wait(); err != nil {
		return site, nil, err
	}
	for _, pod := range site.Users {
		for _, container := range pod.Spec.Containers {
			if pod.Labels[spec.LabelPod] != "" && slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == spec.TokenVariable }) {
				site.Image, site.Like = cmp.Or(site.Image, container.Image), pod.Spec
			}
		}
	}
	if site.Image == "" {
		return site, nil, errors.New("the cluster runs no agent whose image could copy the files; name one that has tar with --image")
	}
	for _, claim := range claims {
		if modes := claim.Spec.AccessModes; slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) {
			site.Shared = append(site.Shared, kube.Claims.Key(claim.Namespace, claim.Name))
		}
	}
	if p := c.restoring; p != nil {
		site.Users = append(site.Users, transfer.UsersIn(p.objects, p.claimKeys())...)
	}
	return site, claims, nil
}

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
