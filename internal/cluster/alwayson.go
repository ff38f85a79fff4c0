package cluster

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// AlwaysOn is the part of a [Cluster] that is the same for all kinds that cannot sleep.
type AlwaysOn struct{ *Workspace }

// SurveyAPIs has nothing to learn.
func (AlwaysOn) SurveyAPIs(context.Context, *Start) error { return nil }

// SurveySite has nothing to learn, since no pod of the workspace's runs in the management cluster.
func (AlwaysOn) SurveySite(context.Context, *Start) error { return nil }

// Prepare has nothing to do.
func (AlwaysOn) Prepare(context.Context, *Start) error { return nil }

// Claims reads the workspace's claims from the cluster's own API server.
func (c AlwaysOn) Claims(ctx context.Context, inner *Connection) (claims.Inventory, error) {
	if inner == nil {
		return nil, ErrNotRunning
	}
	namespace := ""
	if c.Build.Kind.Is().Confined {
		namespace = c.Build.InnerNamespace()
	}
	objects, err := claims.List(ctx, inner.Client, namespace)
	return claims.InCluster(objects), err
}

// Rest only says how the stop has left the cluster.
func (c AlwaysOn) Rest(_ context.Context, _ spec.OnStop, ending *Ending, unreached error) error {
	switch {
	case unreached == nil:
		ending.TellOfAgents()
	case !errors.Is(unreached, ErrNotRunning):
		return unreached
	case c.Store.Record.Ran():
		c.Report.Warnf("%s is gone, so the cluster cannot be reached. If it still runs, so does the agent's pod, and the kubeconfig is not revoked.", c.LoginKey())
	default:
		c.Report.Infof("The cluster has never answered, so there is no agent to stop")
	}
	return nil
}

// RecordReady records that the cluster has answered, before anything is put into it.
func (c AlwaysOn) RecordReady(ctx context.Context, inner *Connection) error {
	version, err := inner.Version(ctx)
	if err != nil {
		return err
	}
	c.Report.Infof("The cluster's API server is ready")
	return c.Store.Update(ctx, func(stored *record.Record) {
		stored.ControlPlane, stored.Endpoint = &record.ControlPlane{KubernetesVersion: version, Ran: true}, inner.Server.Server
	})
}

// DeleteInnerNamespace deletes the pods and volumes from a cluster that does not take them with it.
func (c AlwaysOn) DeleteInnerNamespace(ctx context.Context, connect func(context.Context) (*Connection, error)) error {
	inner, err := connect(ctx)
	if errors.Is(err, ErrNotRunning) && !c.Store.Record.Ran() {
		return nil
	}
	if err != nil {
		return err
	}
	defer inner.Close()
	key := kube.Namespaces.Key("", c.Build.InnerNamespace())
	if live, err := inner.Get(ctx, key); err != nil || live == nil || !c.Build.Owns(live) {
		return err
	}
	c.Report.Infof("Deleting namespace %s from the cluster", key.Name)
	if err := c.Write.Delete(ctx, inner.Client, c.Build.Owns, key); err != nil {
		return err
	}
	if err := await.Gone(ctx, c.Report, inner.Client, key, await.NamespaceTroubles); err != nil {
		return err
	}
	c.TellOfReleasedVolumes(ctx, inner.Client, func(claim *corev1.ObjectReference) bool { return claim.Namespace == key.Name })
	return nil
}
