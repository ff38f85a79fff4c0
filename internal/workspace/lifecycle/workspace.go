// Package lifecycle starts, stops and deletes a workspace, whatever its kind of cluster.
// Each of these converges from any earlier point, and reports only what it has confirmed.
package lifecycle

import (
	"context"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Workspace is a workspace that one build has opened.
type Workspace struct {
	*shared
	kind    cluster.Kind
	cluster cluster.Cluster

	// terminating says that its namespace is being deleted, and created that this build made one.
	terminating, created bool
	// foreign says that the namespace belongs to something else.
	foreign bool
	// ungranted says that the provisioner has yet to give itself its rights in the namespace.
	ungranted bool
	// managementClusterID identifies the management cluster. It is empty if the provisioner may not read it.
	managementClusterID string
	// unreadable is set if the record is damaged.
	unreadable error
	// discarded says that [Workspace.AssumeStopped] has taken the cluster as deleted.
	discarded bool
}

// shared is the part of a workspace that its kind of cluster works with too.
type shared = cluster.Workspace

// Home returns what the workspace's cluster is, and where.
func (w *Workspace) Home() spec.Home { return w.Build.Home }

// Record returns what is remembered of the workspace. It is empty for a new one.
func (w *Workspace) Record() record.Record { return w.Store.Record }

// Serial returns the number that the next build's [record.Build] must be given.
func (w *Workspace) Serial() int64 {
	if w.Store.Acquired() {
		return w.Store.Record.Holder.Serial
	}
	return w.Build.Serial
}

// Remember stores what evaluations must find again. It follows a start or stop of the same build.
func (w *Workspace) Remember(ctx context.Context, memory eval.Memory) error {
	return await.Explain(w.Store.Update(ctx, func(stored *record.Record) { stored.Memory = memory }))
}

// Locate lets a stop or delete ask the template where an external cluster is, if nothing else can tell.
func (w *Workspace) Locate(template func() *spec.Spec) {
	if external, ok := w.cluster.(cluster.External); ok {
		external.Locate(template)
	}
}

// confirmAbsent fails if a workspace that the management cluster has nothing of lives on elsewhere.
func (w *Workspace) confirmAbsent(ctx context.Context) error {
	if external, ok := w.cluster.(cluster.External); ok {
		return external.ConfirmAbsent(ctx)
	}
	return nil
}

func (w *Workspace) announceOutages(ctx context.Context) context.Context {
	return kube.OnOutage(ctx, func(err error) {
		w.Report.Warnf("Waiting for the Kubernetes API server, which does not answer: %v", err)
	})
}

// transition runs work under a deadline, and explains its error.
func (w *Workspace) transition(ctx context.Context, deadline time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(w.announceOutages(ctx), deadline)
	defer cancel()
	return await.Explain(work(ctx))
}
