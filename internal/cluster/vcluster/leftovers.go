package vcluster

import (
	"context"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// checkLeftovers deals with what earlier builds and accidents have left, and refuses a start that would lose data.
func (s *starter) checkLeftovers(ctx context.Context) (err error) {
	if s.before, err = s.installer().find(ctx); err != nil {
		return err
	}
	if err := s.Await(ctx, s.Watcher, "the API server's list of volumes", func() (await.Progress, error) { return await.Progress{Done: true}, nil }); err != nil {
		return err
	}
	held := claims.OnHost(s.host.Claims.All())
	if s.deleteWasInterrupted() {
		if err := s.Store.Update(ctx, func(stored *record.Record) { stored.Deleting = true }); err != nil {
			return err
		}
	}
	if s.reviewDeletion(held) {
		// Nothing can halt the provider. What it leaves, the start leaves too.
		if err := s.installer().uninstall(ctx, func(context.Context) error { return nil }); err != nil {
			return err
		}
		if held, err = s.Claims(ctx, nil); err != nil {
			return err
		}
	}
	remake, err := s.reviewLeftovers(held)
	if err != nil || !remake {
		return err
	}
	return s.DestroyCluster(ctx, s.virtual)
}

// deleteWasInterrupted says that a build began to destroy the cluster, and that no controller goes on with that.
func (s *starter) deleteWasInterrupted() bool {
	if s.before != nil && s.before.state == cluster.Deleting {
		return s.Store.Record.Installer == spec.InstallerBuiltIn
	}
	return s.before != nil && s.Store.Record.Deleting
}

// reviewDeletion says what becomes of a release whose deletion has begun, and whether the provider is going to uninstall it.
func (s *starter) reviewDeletion(held claims.Inventory) (uninstalling bool) {
	_, takesOver := s.chosen.(builtIn)
	switch {
	case s.deleteWasInterrupted():
		s.Report.Warnf("An earlier build was interrupted while it deleted the cluster. This start deletes nothing, and brings back what is left.")
	case s.before == nil || s.before.state != cluster.Deleting:
	case takesOver && s.before.abandoned && !claims.StoreLost(held, s.Spec.Cluster.VCluster.Values.StoreOwner()):
		// This is what uninstalling the provider too early leaves. The data is still there.
		s.Report.Warnf("The cluster's VCluster was deleted, but the provider has not destroyed the cluster, so it is kept.")
	default:
		s.Report.Warnf("The cluster's VCluster or Cluster was deleted, so the vcluster provider deletes the control plane and the cluster's objects. This start deletes no claim.")
		s.before = nil
		return true
	}
	return false
}

// reviewLeftovers decides from the release and the claims that are there whether the cluster must be
// made anew. That is so only if it has never had storage.
func (s *starter) reviewLeftovers(held claims.Inventory) (remake bool, _ error) {
	if s.before != nil && !s.Store.Record.Ran() && s.before.values != HelmValues(s.Render) && claims.NeverBound(held) {
		s.before = nil
		return true, nil
	}
	if s.host.Before = s.survivors(held); s.Store.Record.Reset != nil {
		return false, nil
	}
	store := s.Spec.Cluster.VCluster.Values.StoreOwner()
	if err := claims.CheckStore(held, store, s.Build.Namespace); err != nil {
		return false, err
	}
	if s.Store.Record.Ran() && claims.StoreLost(held, store) {
		s.Report.Warnf("The control plane's volume was deleted %s, and the cluster's objects are lost. It starts empty.", s.Store.Record.HowDeleted())
	}
	return false, nil
}
