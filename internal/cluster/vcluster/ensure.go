package vcluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/expose"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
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
	// running says that the build found the control plane scaled up, and lostService that it found its Service deleted.
	running, lostService bool
	// values are the Helm values that this start applies.
	values string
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
	handle := &cluster.Handle{Connection: s.inner, Host: s.host, Quota: &quotaLoan{starter: s}, Finish: s.finish, Health: s.watchMemory()}
	if version := s.Render.Site.ClusterAPIVersion; version != "" {
		handle.Delivery = clusterapi.Delivery{Workspace: c.Workspace, Version: version, New: s.created, Held: s.Spec.HoldsAgents(), Late: s.Build.SpareID != ""}
	}
	return handle, nil
}

func (s *starter) finish(ctx context.Context) error {
	if err := s.withdrawIngresses(ctx); err != nil {
		return err
	}
	// A control plane with older values may have made claims since this start began.
	if s.running && (s.values != s.before.values || s.values != HelmValues(s.Render)) {
		if err := s.disown(ctx); err != nil {
			return err
		}
	}
	s.tellOfMissingVolumes()
	return s.checkRoute(ctx)
}

func (s *starter) applyRelease(ctx context.Context) error {
	if !s.Existed {
		s.checkExternalIPs(ctx)
	} else if err := s.disown(ctx); err != nil {
		return err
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
	if err := s.chooseValues(ctx); err != nil {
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
	if err := s.chosen.install(ctx, s); err != nil || !s.lostService {
		return err
	}
	return s.restartForNewService(ctx)
}

// chooseValues looks at how the control plane stands, and sets the Helm values for that.
func (s *starter) chooseValues(ctx context.Context) error {
	if s.values = HelmValues(s.Render); s.before == nil {
		return nil
	}
	live, err := kube.GetAll(ctx, s.Client, []kube.Key{s.statefulSetKey(), s.serviceKey()})
	if err != nil {
		return err
	}
	if set := live[0]; set != nil {
		replicas, found, _ := unstructured.NestedInt64(set.Object, "spec", "replicas")
		s.running = !found || replicas > 0
	}
	// A spare has not run for anybody yet, so nobody loses by its restart.
	if s.lostService = live[1] == nil; s.running && !s.lostService && s.Store.Record.Ran() {
		s.values = valuesFor(s.Render, s.before)
	}
	return nil
}

// tellOfMissingVolumes names the claims that can never be used again. The template's volumes have been made anew by now.
func (s *starter) tellOfMissingVolumes() {
	for _, claim := range claims.OnHost(s.host.Claims.All()).Where(claims.Claim.IsWorkload) {
		if missing := claims.MissingVolume(claim.Object); missing != "" && !claim.Deleting() {
			s.Report.Note(kube.Claims.Key(claim.Namespace, claim.Name).String(), "its PersistentVolume "+missing+" is gone or was released, so no pod can use it",
				"Delete the claim and the pods that wait for it, and make it again for an empty volume.")
		}
	}
}
