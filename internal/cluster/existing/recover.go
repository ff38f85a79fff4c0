package existing

import (
	"context"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func (c existing) Recover(_ context.Context, stored *record.Record) (bool, error) {
	// The management cluster has nothing but the record. The next start records the volumes again.
	stored.ControlPlane = &record.ControlPlane{Ran: true}
	return false, nil
}

// Locate implements [cluster.External].
func (c existing) Locate(template func() *spec.Spec) {
	lost := c.Store.Record.Recovered && c.Store.Record.Login == nil || !c.Existed && c.Build.Serial > 0
	if c.Build.Login != nil || !lost {
		return
	}
	if wanted := template(); wanted != nil && wanted.Cluster.Existing.Secret != "" {
		c.Store.Record.Login = &wanted.Cluster.Existing
	}
}

func (c existing) unknownLogin() error {
	return &report.Failure{
		Cause: report.State, Object: c.Build.RecordKey().String(),
		Reason: "the workspace's record was lost, and neither its state nor its template tells which cluster it is in",
		Remedy: "Start it once with a template that names the cluster, or delete it with --orphan.",
	}
}

// ConfirmAbsent is for a workspace that has nothing left in the management cluster.
// One in an existing cluster may run on, and without a record no build may write there.
func (c existing) ConfirmAbsent(ctx context.Context) error {
	login := c.Build.Login
	if login == nil {
		login = c.Store.Record.Login
	}
	if login == nil {
		return nil
	}
	inner, err := c.connectTo(ctx, *login)
	if err != nil {
		return err
	}
	defer inner.Close()
	key := kube.Namespaces.Key("", c.Build.InnerNamespace())
	if live, err := inner.Get(ctx, key); err != nil || live == nil || !c.Build.Owns(live) {
		return err
	}
	return &report.Failure{
		Cause: report.State, Object: key.String(),
		Reason: "it remains in the existing cluster, but the namespace " + c.Build.Namespace + " with the workspace's record was deleted from the management cluster",
		Remedy: "Start the workspace once, which restores the record, and try again.",
	}
}
