package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/workspace/decide"
	"github.com/coder-vcluster/provisionerd/internal/workspace/observe"
)

const defaultDeleteTimeout = 10 * time.Minute

// Delete removes the cluster and its namespace, and returns when they are gone. It needs no template.
func (w *Workspace) Delete(ctx context.Context) error {
	if byOwner, ok := w.kind.(cluster.OwnerApplied); ok {
		_, left := byOwner.Left(w.Build.Layout)
		w.Report.Warnf("%s", left)
		return nil
	}
	return w.transition(ctx, cmp.Or(w.Summary().DeleteTimeout, defaultDeleteTimeout), func(ctx context.Context) error {
		if w.seen.Presence != observe.Foreign {
			if err := w.confirmAbsent(ctx); err != nil {
				return err
			}
		}
		return w.carry(ctx, decide.Delete(*w.Build, w.kind, w.seen))
	})
}

// confirmAbsent fails if a workspace that the management cluster has nothing of lives on elsewhere.
func (w *Workspace) confirmAbsent(ctx context.Context) error {
	if external, ok := w.cluster.(cluster.External); ok && !w.Existed {
		return external.ConfirmAbsent(ctx)
	}
	return nil
}
