// Package capi is the kind cluster_api: a cluster of any Cluster API provider, which
// the provisioner knows by its Cluster and its kubeconfig alone.
package capi

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// reclaimPatience bounds the wait for a cluster that is to be deleted to give its volumes back.
const reclaimPatience = 2 * time.Minute

// Kind implements [cluster.Kind].
type Kind struct{ cluster.NoObjects }

// ClusterObjects returns the Cluster as the template wrote it. It comes last, since it sets the controllers to work.
func (Kind) ClusterObjects(r render.Renderer) []*kube.Object {
	written, meta := r.Spec.Cluster.ClusterAPI, r.HostMeta(r.Build.ClusterName())
	meta.Labels = spec.Overlay(written.Labels, meta.Labels)
	return append(clusterapi.ResourceSets(r), kube.Custom(kube.KindOf(clusterapi.Group+"/"+written.Version, "Cluster"), meta, written.Spec))
}

// Open implements [cluster.Kind].
func (Kind) Open(w *cluster.Workspace) cluster.Cluster {
	return capiCluster{cluster.AlwaysOn{Workspace: w}}
}

type capiCluster struct{ cluster.AlwaysOn }

func (c capiCluster) SurveyAPIs(ctx context.Context, s *cluster.Start) error {
	if err := clusterapi.Survey(ctx, c.Workspace, s); err != nil {
		return err
	}
	_, err := c.Client.Discover(ctx, clusterapi.Key(c.Workspace, s.Spec.Cluster.ClusterAPI.Version).GroupVersionKind)
	return err
}

func (c capiCluster) Decide(ctx context.Context, s *cluster.Start) (_ cluster.Decision, err error) {
	var live *kube.Object
	if !c.Discarded && (c.Existed || c.Build.Shared()) {
		if live, err = c.Client.Get(ctx, clusterapi.Key(c.Workspace, s.Spec.Cluster.ClusterAPI.Version)); err != nil {
			return cluster.Decision{}, err
		}
	}
	return decideStart(s, live), nil
}

func (c capiCluster) Await(ctx context.Context, s *cluster.Start, decided cluster.Decision) (*cluster.Handle, error) {
	var inner *cluster.Connection
	if err := c.Report.Step("wait", "control plane", func() (err error) {
		if inner, err = c.awaitCluster(ctx, s, clusterapi.Key(c.Workspace, s.Spec.Cluster.ClusterAPI.Version)); err != nil {
			return err
		}
		return c.RecordReady(ctx, inner)
	}); err != nil {
		inner.Close()
		return nil, err
	}
	delivery := clusterapi.Delivery{Workspace: c.Workspace, Version: s.Render.Site.ClusterAPIVersion, Held: s.Spec.HoldsAgents(), New: decided.New}
	return &cluster.Handle{Target: cluster.Target{Workspace: c.Workspace, Inner: inner}, Start: s, Delivery: delivery}, nil
}

func (c capiCluster) awaitCluster(ctx context.Context, s *cluster.Start, key kube.Key) (*cluster.Connection, error) {
	clusters := kube.Watch[status](s.Watcher, c.Client, key, "")
	logins := kube.Watch[corev1.Secret](s.Watcher, c.Client, c.LoginKey(), "")
	defer clusters.Stop()
	defer logins.Stop()
	var inner *cluster.Connection
	var tried time.Time
	var refused []await.Trouble
	err := await.Until(ctx, c.Report, s.Watcher, key.String()+" to be available", func() (await.Progress, error) {
		if now := clusters.Get(key.Name).progress(); !now.Done {
			return now, nil
		}
		if time.Since(tried) < await.Tick {
			return await.Progress{Troubles: refused}, nil
		}
		tried = time.Now()
		var err error
		if inner, err = c.ConnectWith(ctx, logins.Get(c.LoginKey().Name), spec.Login{}); errors.Is(err, cluster.ErrUnusableLogin) {
			return await.Progress{}, err
		} else if err != nil {
			refused = []await.Trouble{await.NewTrouble(report.Unreachable, "API server of "+key.String(), err.Error(),
				"The operator should check that the provisioner can reach the address in the cluster's kubeconfig.", await.Forever)}
			return await.Progress{Troubles: refused}, nil
		}
		return await.Progress{Done: true}, nil
	})
	return inner, err
}

func (c capiCluster) Connect(ctx context.Context) (*cluster.Connection, error) {
	login, err := kube.Get[corev1.Secret](ctx, c.Client, c.LoginKey())
	if err != nil {
		return nil, err
	}
	if login == nil || !c.Store.Record.Ran() {
		return nil, cluster.ErrNotRunning
	}
	return c.ConnectWith(ctx, login, spec.Login{})
}

func (c capiCluster) Destroy(ctx context.Context) error {
	// Cluster API deletes machines, and knows nothing of the disks that claims have provisioned.
	// The payload would otherwise bring the agents back.
	if err := clusterapi.StopAgents(ctx, c.Workspace); err != nil {
		return err
	}
	reclaiming, cancel := context.WithTimeout(ctx, reclaimPatience)
	defer cancel()
	if err := c.DeleteInnerNamespace(reclaiming, c.Connect); err != nil && ctx.Err() == nil {
		if report.CauseOf(err) == report.Superseded {
			return err
		}
		c.Report.Warnf("The cluster did not delete the workspace's volumes, so their disks may outlast it. %v", await.Explain(err))
	}
	c.Report.Infof("Deleting the cluster")
	return clusterapi.DeleteCluster(ctx, c.Workspace)
}

func (c capiCluster) Inspect(ctx context.Context) (cluster.State, []await.Trouble, error) {
	version, err := clusterapi.Version(ctx, c.Workspace)
	if err != nil {
		return cluster.Unknown, nil, err
	}
	switch object, err := kube.Get[status](ctx, c.Client, clusterapi.Key(c.Workspace, version)); {
	case err != nil || object == nil:
		return cluster.Absent, nil, err
	case object.DeletionTimestamp != nil:
		return cluster.Deleting, await.FinalizerTroubles("Cluster", object, ""), nil
	case object.progress().Done:
		return cluster.Running, nil, nil
	default:
		return cluster.Starting, object.progress().Troubles, nil
	}
}

func (c capiCluster) Recover(ctx context.Context, stored *record.Record) (bool, error) {
	apiVersion, err := clusterapi.Version(ctx, c.Workspace)
	if err != nil {
		return false, err
	}
	if object, err := c.Client.Get(ctx, clusterapi.Key(c.Workspace, apiVersion)); err != nil || object == nil || !c.Build.Owns(object) {
		return false, err
	}
	stored.ControlPlane = &record.ControlPlane{Ran: true}
	stored.Volumes, err = clusterapi.DeliveredVolumes(ctx, c.Workspace)
	return true, err
}
