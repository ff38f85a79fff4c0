package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Stop ends the agents and revokes the kubeconfig. It works from what the
// cluster holds. A cluster that can sleep is stopped even if its own API server is broken.
func (w *Workspace) Stop(ctx context.Context, onStop spec.OnStop, deadline time.Duration, memory eval.Memory) error {
	if !w.Build.Managed() {
		return w.cluster.Rest(ctx, onStop, w.NewEnding(cluster.NearDeadline(ctx)), cluster.ErrNotRunning)
	}
	if w.unreadable != nil {
		return w.unreadable
	}
	return w.transition(ctx, deadline, func(ctx context.Context) error {
		if !w.Existed {
			return w.stopAbsent(ctx)
		}
		disposable, err := w.disposable(ctx, onStop)
		if err != nil {
			return err
		}
		if err := w.Store.Acquire(ctx, func(stored *record.Record) { stored.Memory, stored.Disposable = memory, disposable }); err != nil {
			return err
		}
		w.tellOfRecovery()
		w.abandonMove(ctx)
		if err := clusterapi.StopAgents(ctx, w.shared); err != nil {
			return err
		}
		var found claims.Inventory
		var unread error
		ending := w.NewEnding(cluster.NearDeadline(ctx))
		unreached := w.Report.Step("stop", "agents", func() error {
			inner, err := w.cluster.Connect(ctx)
			if err == nil {
				defer inner.Close()
			}
			if found, unread = w.cluster.Claims(ctx, inner); unread == nil {
				w.tellOfLostClaims(found)
			}
			if err != nil {
				w.tellOfUnsuspended(ctx)
				return err
			}
			return w.quiesce(ctx, inner, onStop, ending)
		})
		if ctx.Err() != nil || report.CauseOf(unreached) == report.Superseded {
			return errors.Join(unreached, ctx.Err())
		}
		if onStop == spec.Delete {
			objection := objectionToDiscard(w.Store.Record, found, unread)
			if objection == "" {
				return w.Report.Step("delete", "cluster", func() error { return w.discardCluster(ctx, found) })
			}
			w.Report.Warnf("%s", objection)
		}
		return w.cluster.Rest(ctx, onStop, ending, unreached)
	})
}

// quiesce is the part of a stop that needs the workspace's own API server.
func (w *Workspace) quiesce(ctx context.Context, inner *cluster.Connection, onStop spec.OnStop, ending *cluster.Ending) error {
	sleeps := inner.Syncer != nil && onStop != spec.Keep
	err := w.endAgents(ctx, inner, ending, sleeps)
	if err == nil {
		err = w.removeTransient(ctx, inner)
	}
	// A virtual cluster that has failed to do that is put to sleep too.
	switch cause := report.CauseOf(await.Explain(err)); {
	case inner.Syncer == nil || !sleeps && err == nil || ctx.Err() != nil || cause == report.Superseded:
	case cause == report.Unreachable:
		w.tellOfUnsuspended(ctx)
	default:
		w.suspend(ctx, inner)
	}
	return err
}

// stopAbsent is the stop of a workspace that the management cluster has nothing of.
func (w *Workspace) stopAbsent(ctx context.Context) error {
	if err := w.confirmAbsent(ctx); err != nil {
		return err
	}
	switch {
	case w.terminating:
		w.Report.Warnf("Namespace %s is being deleted, and the workspace's pods and volumes with it. There is nothing else to stop.", w.Build.Namespace)
	case w.warnIfUnconfirmed():
	case w.Build.Serial > 0:
		w.Report.Warnf("The workspace was deleted from namespace %s outside Coder, so there is nothing to stop.", w.Build.Namespace)
	default:
		w.Report.Infof("The workspace has no cluster, so there is nothing to stop")
	}
	return nil
}

// disposable returns [record.Record.Disposable], and works it out for a record that has none.
func (w *Workspace) disposable(ctx context.Context, onStop spec.OnStop) (*bool, error) {
	if w.Store.Record.Disposable != nil {
		return w.Store.Record.Disposable, nil
	}
	if onStop != spec.Delete {
		return new(false), nil
	}
	object, err := clusterapi.Get(ctx, w.shared)
	return new(!w.Store.Record.Ran() || object != nil && clusterapi.MadeByLastBuild(object, w.Store.Record.Holder)), err
}

// tellOfLostClaims names the claims that are gone, or that go when the stop ends their pods.
func (w *Workspace) tellOfLostClaims(found claims.Inventory) {
	if going := found.Where(claims.Claim.Deleting); len(going) > 0 {
		w.Report.Warnf("These claims were deleted %s, and their files are lost once the pods that use them have ended: %s.", w.Store.Record.HowDeleted(), going)
	}
	for _, volume := range w.Store.Record.Volumes {
		if found.Find(w.Build.Resolve(volume.Namespace), volume.Name) == nil {
			w.Report.Warnf("Volume %q was deleted %s, and its files are lost.", volume.ID(), w.Store.Record.HowDeleted())
		}
	}
}
