package snapshot

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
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

	mounting
}

// scope returns the workspace's one namespace, or "" for all.
func (c Cluster) scope() string {
	if c.Kind.Is().Confined {
		return c.InnerNamespace()
	}
	return ""
}

// listKinds returns the workspace's objects of some kinds.
func (c Cluster) listKinds(ctx context.Context, kinds ...kube.Kind) ([]*kube.Object, error) {
	lists, err := kube.InParallel(ctx, kinds, func(ctx context.Context, kind kube.Kind) ([]kube.Object, error) {
		return c.Client.List(ctx, kind.Key(c.scope(), ""), "")
	})
	return pointers(slices.Concat(lists...)), err
}

func pointers(list []kube.Object) (objects []*kube.Object) {
	for i := range list {
		objects = append(objects, &list[i])
	}
	return objects
}

func byKey(objects []*kube.Object) map[kube.Key]*kube.Object {
	index := map[kube.Key]*kube.Object{}
	for _, object := range objects {
		index[kube.KeyOf(object)] = object
	}
	return index
}

// withVolumes pauses what uses some claims, mounts them, and calls work. Then it resumes the workloads, whatever has happened.
func (c Cluster) withVolumes(ctx context.Context, claims []kube.Key, readOnly bool, work func(*pause, []transfer.Volume) error) (err error) {
	paused := &pause{Cluster: c, claims: claims, readOnly: readOnly}
	if len(claims) == 0 {
		return work(paused, nil)
	}
	var site transfer.Site
	var reading errgroup.Group
	reading.Go(func() (err error) {
		site, err = c.site(ctx)
		return err
	})
	reading.Go(func() error { return paused.plan(ctx) })
	if err := reading.Wait(); err != nil {
		return err
	}
	if err := paused.store(ctx); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
		defer cancel()
		listing := ctx
		if err == nil {
			listing = kube.FromCache(ctx) // The cache has shown each of the pods running.
		}
		err = errors.Join(err, site.Remove(listing, c.scope()), paused.resume(ctx))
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
