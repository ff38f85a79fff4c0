package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const defaultDeleteTimeout = 10 * time.Minute

// Delete removes the cluster and its namespace, and returns when they are gone.
// It needs no template.
func (w *Workspace) Delete(ctx context.Context) error {
	if !w.Build.Managed() {
		return w.cluster.Destroy(ctx)
	}
	if w.foreign {
		w.Report.Warnf("Namespace %s was not made for this workspace, and is left as it is.", w.Build.Namespace)
		return nil
	}
	return w.transition(ctx, cmp.Or(w.Summary().DeleteTimeout, defaultDeleteTimeout), func(ctx context.Context) error {
		if !w.Existed {
			if err := w.confirmAbsent(ctx); err != nil || w.warnIfUnconfirmed() {
				return err
			}
		} else {
			if err := w.Store.Acquire(ctx, func(*record.Record) {}); err != nil {
				return err
			}
			w.abandonMove(ctx)
			// The cluster goes first. Deleting only its namespace would leak what it has outside it.
			if err := w.Report.Step("delete", "cluster", func() error { return w.DestroyCluster(ctx, w.cluster) }); err != nil {
				return err
			}
		}
		remove := w.removeNamespace
		if w.Build.Shared() {
			remove = w.removeFromSharedNamespace
		}
		if err := w.Report.Step("delete", "namespace", func() error { return remove(ctx) }); err != nil {
			return err
		}
		w.tellWhatRemains(ctx)
		return nil
	})
}

// IsUnknownToCoder says that the workspace's first build was killed: Coder has no state of it, and no owner has been in its cluster.
// Only then is a delete without state not `coder delete --orphan`, as far as anything can tell.
func (w *Workspace) IsUnknownToCoder() bool {
	stored := w.Store.Record
	return stored.Holder.Stateless && !stored.Started().Completed && !stored.Recovered && stored.Reset == nil && stored.Move == nil
}

// NoteEnd records that a first build has ended by itself, and so leaves Coder a state. Only a later --orphan depends on that.
func (w *Workspace) NoteEnd(ctx context.Context) {
	if !w.Store.Acquired() || !w.IsUnknownToCoder() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), await.Short)
	defer cancel()
	if err := w.Store.Update(ctx, func(stored *record.Record) { stored.Holder.Stateless = false }); err != nil {
		w.Report.Infof("The end of this build could not be recorded, so `coder delete --orphan` would delete its unused cluster: %v", err)
	}
}

// tellWhatRemains ends a delete. It says that nothing remains only if it has looked, and found nothing.
func (w *Workspace) tellWhatRemains(ctx context.Context) {
	noVolumes := w.TellOfReleasedVolumes(ctx, w.Client, w.wasOwnClaim)
	noOldClaims := w.tellOfFreeableClaims(ctx)
	switch {
	case w.Build.Shared() && w.Store.Record.Recovered:
		w.Report.Warnf("The workspace's record was lost, so its host manifests' objects other than Secrets and claims remain in namespace %s. They have the label %s=%s.",
			w.Build.Namespace, spec.LabelWorkspaceID, w.Build.WorkspaceID)
	// A note names an object that the provisioner was not allowed to delete.
	case noVolumes && noOldClaims && len(w.Report.Notes()) == 0:
		w.Report.Infof("Nothing remains of the workspace in the management cluster at %s", w.Config.Host)
	default:
		w.Report.Infof("Apart from what is named above, the workspace is gone from the management cluster at %s", w.Config.Host)
	}
}

// wasOwnClaim says whether a claim of the management cluster was the workspace's.
func (w *Workspace) wasOwnClaim(claim *corev1.ObjectReference) bool {
	// An existing cluster may be the management cluster itself.
	if w.Build.Kind.Confined() && claim.Namespace == w.Build.InnerNamespace() {
		return true
	}
	return claim.Namespace == w.Build.Namespace && (!w.Build.Shared() ||
		w.Store.Record.Lists(spec.Ref{Target: spec.TargetHost, APIVersion: "v1", Kind: kube.Claims.Name(), Namespace: claim.Namespace, Name: claim.Name}))
}

func (w *Workspace) removeNamespace(ctx context.Context) error {
	key := kube.Namespaces.Key("", w.Build.Namespace)
	if w.Existed {
		w.Report.Infof("Deleting namespace %s", w.Build.Namespace)
		if err := clusterapi.DeleteSets(ctx, w.shared); err != nil {
			return err
		}
		if err := w.Write.Delete(ctx, w.Client, w.Build.Owns, key); err != nil {
			return err
		}
	}
	return await.Gone(ctx, w.Report, w.Client, key, await.NamespaceTroubles)
}

// removeFromSharedNamespace deletes the workspace's objects from a shared namespace, and last the record that lists them.
func (w *Workspace) removeFromSharedNamespace(ctx context.Context) error {
	if !w.Existed {
		return nil
	}
	w.Report.Infof("Deleting the workspace's objects from namespace %s", w.Build.Namespace)
	keys, err := clusterapi.SetKeys(ctx, w.shared)
	if err != nil {
		return err
	}
	for _, ref := range slices.Backward(w.Store.Record.Inventory) {
		if ref.Target == spec.TargetHost {
			keys = append(keys, apply.KeyOfRef(ref))
		}
	}
	// The inventory has neither the payloads, nor a claim that was kept when it left the template.
	for _, kind := range []kube.Kind{kube.Secrets, kube.Claims} {
		unlisted, err := kube.ListKeys(ctx, w.Client, kind.Key(w.Build.Namespace, ""), spec.LabelWorkspaceID+"="+w.Build.WorkspaceID+",!"+spec.LabelRecord)
		if err != nil {
			return err
		}
		keys = append(keys, unlisted...)
	}
	for _, key := range append(keys, w.Store.Key()) {
		if err := w.DeleteAndAwait(ctx, key, w.Build.Owns); err != nil && !errors.Is(err, kube.ErrNotServed) {
			return err
		}
	}
	return nil
}

// discardCluster is a stop for on_stop = "delete". The namespace and the record's memory stay.
func (w *Workspace) discardCluster(ctx context.Context, found claims.Inventory) error {
	if lost := found.WithData().Where(claims.Claim.IsWorkload); len(lost) > 0 {
		w.Report.Warnf(`on_stop = "delete" destroys the claims %s.`, lost)
	}
	if err := w.DestroyCluster(ctx, w.cluster); err != nil {
		return err
	}
	w.TellOfRetainedVolumes(ctx)
	w.Report.Infof("The cluster is deleted; the next start makes a new one")
	return nil
}
