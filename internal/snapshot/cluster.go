package snapshot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/spec"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

// Cluster is a running workspace's cluster, as its owner reaches it.
type Cluster struct {
	Client *kube.Client
	Report *report.Reporter
	// Workspace is OWNER/NAME.
	Workspace string
	// Layout says whether the workspace has a whole cluster, or one namespace.
	spec.Layout
	// Token is that of the published kubeconfig.
	Token string
	// Image replaces the agent's, for the pods that read and write files.
	Image string

	ahead []transfer.Volume
}

// scope returns the workspace's one namespace, or "" for all.
func (c Cluster) scope() string {
	if c.Kind.Confined() {
		return c.InnerNamespace()
	}
	return ""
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

// withVolumes pauses what uses some claims, mounts them, and calls work. Then it resumes the workloads, whatever has happened.
func (c Cluster) withVolumes(ctx context.Context, claims []kube.Key, readOnly bool, work func(*pause, []transfer.Volume) error) (err error) {
	paused := &pause{Cluster: c, claims: claims, readOnly: readOnly}
	if len(claims) == 0 {
		return work(paused, nil)
	}
	site, err := c.site(ctx)
	if err != nil {
		return err
	}
	if err := paused.plan(ctx); err != nil {
		return err
	}
	if err := paused.store(ctx); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
		defer cancel()
		err = errors.Join(err, site.Remove(ctx, c.scope()), paused.resume(ctx))
	}()
	if err := paused.begin(ctx); err != nil {
		return err
	}
	var mounts []transfer.Mount
	for _, claim := range claims {
		mounts = append(mounts, transfer.Mount{Claim: claim, ReadOnly: readOnly, Node: paused.open[claim]})
	}
	opening, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	volumes, err := site.Open(opening, mounts...)
	if err != nil {
		return err
	}
	return work(paused, volumes)
}
