package vcluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/claims"
	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/expose"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/record"
)

// starter holds what the steps of one start share.
type starter struct {
	*virtual
	*cluster.Start
	host cluster.HostCopies
	// pods are the control plane's, while the start waits for them.
	pods *kube.View[corev1.Pod]
	// before is the release as this build found it, or nil.
	before *release
	// created says that this build makes the cluster.
	created bool
	inner   *cluster.Connection
}

func (c *virtual) newStarter(start *cluster.Start) *starter {
	return &starter{virtual: c, Start: start, host: cluster.HostCopies{
		Claims: kube.Watch[corev1.PersistentVolumeClaim](start.Watcher, c.Client, kube.Claims.Key(c.Build.Namespace, ""), ""),
		Events: kube.Watch[corev1.Event](start.Watcher, c.Client, kube.Events.Key(c.Build.Namespace, ""), ""),
	}}
}

func (c *virtual) Ensure(ctx context.Context, start *cluster.Start) (*cluster.Handle, error) {
	s := c.newStarter(start)
	if err := c.Report.Step("apply", "cluster", func() error { return s.applyRelease(ctx) }); err != nil {
		return nil, err
	}
	if err := c.installer().awaitInstall(ctx, s); err != nil {
		return nil, err
	}
	if err := c.Report.Step("wait", "control plane", func() error {
		if err := s.bringUpControlPlane(ctx); err != nil {
			return err
		}
		return s.returnVolumes(ctx)
	}); err != nil {
		s.inner.Close()
		return nil, err
	}
	handle := &cluster.Handle{Connection: s.inner, Host: s.host, Quota: &quotaLoan{starter: s}, Finish: s.finish}
	if version := s.Render.Site.ClusterAPIVersion; version != "" {
		handle.Delivery = clusterapi.Delivery{Workspace: c.Workspace, Version: version, New: s.created, Held: s.Spec.HoldsAgents(), Late: s.Build.SpareID != ""}
	}
	return handle, nil
}

func (s *starter) finish(ctx context.Context) error {
	if err := s.withdrawIngresses(ctx); err != nil {
		return err
	}
	return s.checkRoute(ctx)
}

func (s *starter) applyRelease(ctx context.Context) error {
	if !s.Existed {
		s.checkExternalIPs(ctx)
	}
	if err := s.checkIngressPolicy(ctx); err != nil {
		return err
	}
	if err := s.awaitLoadBalancer(ctx); err != nil {
		return err
	}
	if err := s.emptyCluster(ctx); err != nil {
		return err
	}
	if err := s.checkLeftovers(ctx); err != nil {
		return err
	}
	wanted := record.ControlPlaneFor(s.Spec.Cluster.VCluster)
	if s.created = s.before == nil; s.created {
		s.Report.Infof("Creating a vcluster with Kubernetes %s (chart %s %s)", wanted.KubernetesVersion, wanted.Chart.Name, wanted.Chart.Version)
	} else {
		s.Report.Infof("Starting the vcluster with Kubernetes %s", wanted.KubernetesVersion)
	}
	// A version that has run stays on record until its successor has, so that a
	// failed upgrade can be taken back.
	if err := s.Store.Update(ctx, func(stored *record.Record) {
		if s.created && len(s.host.Before.WithData()) == 0 {
			s.BeginCluster(stored)
		}
		if s.created || !stored.Ran() {
			stored.ControlPlane = &wanted
		}
		stored.Endpoint = expose.Endpoint(s.Render)
	}); err != nil {
		return err
	}
	return s.chosen.install(ctx, s)
}

// checkLeftovers deals with what earlier builds and accidents have left, and refuses a start that would lose data.
func (s *starter) checkLeftovers(ctx context.Context) (err error) {
	if s.before, err = s.installer().find(ctx); err != nil {
		return err
	}
	if err := s.Await(ctx, s.Watcher, "the API server's list of volumes", func() (await.Progress, error) { return await.Progress{Done: true}, nil }); err != nil {
		return err
	}
	remake, err := s.reviewLeftovers(claims.OnHost(s.host.Claims.All()))
	if err != nil || !remake {
		return err
	}
	return s.DestroyCluster(ctx, s.virtual)
}

// reviewLeftovers decides from the release and the claims that are there whether the cluster must be destroyed and made anew.
func (s *starter) reviewLeftovers(held claims.Inventory) (remake bool, _ error) {
	store := s.Spec.Cluster.VCluster.Values.StoreOwner()
	deleting := s.before != nil && s.before.state == cluster.Deleting
	// This is what uninstalling the provider too early leaves. The data is still there.
	if _, takesOver := s.chosen.(builtIn); deleting && takesOver && s.before.abandoned && !claims.StoreLost(held, store) {
		s.Report.Warnf("The cluster's VCluster was deleted, but the provider has not destroyed the cluster, so it is kept.")
		deleting = false
	}
	corrected := s.before != nil && !s.Store.Record.Ran() && s.before.values != HelmValues(s.Render)
	if deleting || corrected && claims.NeverBound(held) {
		if lost := held.WithData(); deleting && len(lost) > 0 {
			s.Report.Warnf("The cluster is being deleted, and with it the claims %s. It is made anew, empty.", lost)
		}
		s.before = nil
		return true, nil
	}
	if s.host.Before = s.survivors(held); s.Store.Record.Reset != nil {
		return false, nil
	}
	if err := claims.CheckStore(held, store, s.Build.Namespace); err != nil {
		return false, err
	}
	if s.Store.Record.Ran() && claims.StoreLost(held, store) {
		s.Report.Warnf("The control plane's volume was deleted outside Coder, and the cluster's objects are lost. It starts empty.")
	}
	return false, nil
}
