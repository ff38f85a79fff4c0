package lifecycle

import (
	"context"
	"errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
)

// recoverRecord rebuilds a deleted or damaged record from the cluster and from Coder's
// state, so that the checks that protect data still work. The build's first write stores it.
func (w *Workspace) recoverRecord(ctx context.Context) error {
	stored := record.Record{DeleteTimeout: w.Build.DeleteTimeout, Login: w.Build.Login, ClusterID: w.Build.ClusterID, Disposable: new(false), Recovered: true}
	found, err := w.cluster.Recover(ctx, &stored)
	if err != nil && !errors.Is(err, kube.ErrNotServed) {
		return err
	}
	// A first build that ended before its first write has left a namespace with no record, and lost nothing.
	if found || w.Existed && w.Build.Serial > 0 {
		w.Store.Record, w.Existed = stored, true
	}
	return nil
}

// tellOfRecovery says what could not be recovered. It does so until a start has completed.
func (w *Workspace) tellOfRecovery() {
	if w.Store.Record.Recovered {
		w.Report.Note(w.Store.Key().String(), "the workspace's record was lost, and has been rebuilt from the cluster. Generated values, such as a random_password, "+
			"and those under ignore_changes are new. Objects that left the template earlier are not pruned", "")
	}
}
