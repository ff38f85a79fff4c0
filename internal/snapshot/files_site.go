package snapshot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

// mounting is what a restore knows about its pods before it pauses anything.
type mounting struct {
	ahead []transfer.Volume
}

// site takes the image from the agent, since the nodes can pull that one.
func (c Cluster) site(ctx context.Context) (transfer.Site, error) {
	site := transfer.Site{Client: c.Client, Report: c.Report, WorkspaceID: c.WorkspaceID, Image: c.Image, Ahead: c.ahead}
	agents, err := kube.List[corev1.Pod](ctx, c.Client, kube.Pods.Key(c.scope(), ""), spec.LabelPod)
	if err != nil {
		return site, err
	}
	for _, agent := range agents {
		for _, container := range agent.Spec.Containers {
			if slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == spec.TokenVariable }) {
				site.Image, site.Like = cmp.Or(site.Image, container.Image), agent.Spec
			}
		}
	}
	if site.Image == "" {
		return site, errors.New("the cluster runs no agent whose image could copy the files; name one that has tar with --image")
	}
	return site, nil
}
