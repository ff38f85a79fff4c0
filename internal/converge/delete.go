package converge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

const defaultDeleteTimeout = 10 * time.Minute

// Delete removes the cluster and its namespace, and returns when they are gone.
// It needs no template.
func (w *Workspace) Delete(ctx context.Context) error {
	if w.foreign {
		w.report.Warnf("Namespace %s was not made for this workspace, and is left as it is.", w.namespace)
		return nil
	}
	return w.transition(ctx, cmp.Or(w.Summary().DeleteTimeout, defaultDeleteTimeout), func(ctx context.Context) error {
		if !w.existed {
			if err := w.confirmNothingElsewhere(ctx); err != nil || w.warnIfUnconfirmed() {
				return err
			}
		} else {
			if err := w.claim(ctx, func(*workspace.Record) {}); err != nil {
				return err
			}
			// The provider skips Helm's uninstall in a namespace that is being
			// deleted, which would leak the release's cluster-wide objects.
			if err := w.step("delete", "cluster", func() error { return w.removeCluster(ctx) }); err != nil {
				return err
			}
		}
		remove := w.removeNamespace
		if w.build.Shared() {
			remove = w.removeShare
		}
		if err := w.step("delete", "namespace", func() error { return remove(ctx) }); err != nil {
			return err
		}
		if w.build.Shared() && w.record.Recovered {
			w.report.Warnf("The workspace's record was lost, so its host manifests' objects other than Secrets remain in namespace %s. They have the label %s=%s.",
				w.namespace, workspace.LabelWorkspaceID, w.build.WorkspaceID)
			return nil
		}
		w.report.Infof("Nothing remains of the workspace in the management cluster at %s", w.config.Host)
		return nil
	})
}

func (w *Workspace) removeNamespace(ctx context.Context) error {
	key := namespaces.key("", w.namespace)
	if w.existed {
		w.report.Infof("Deleting namespace %s", w.namespace)
		if err := w.removeResourceSets(ctx); err != nil {
			return err
		}
		if err := w.remove(ctx, w.client, w.owns, key); err != nil {
			return err
		}
	}
	return awaitGone(ctx, w, w.client, key, namespaceTroubles)
}

// removeShare deletes the workspace's objects from a shared namespace, and last the record that lists them.
func (w *Workspace) removeShare(ctx context.Context) error {
	if !w.existed {
		return nil
	}
	w.report.Infof("Deleting the workspace's objects from namespace %s", w.namespace)
	keys, err := w.resourceSetKeys(ctx)
	if err != nil {
		return err
	}
	for _, ref := range slices.Backward(w.record.Inventory) {
		if ref.Target == workspace.TargetHost {
			keys = append(keys, keyOfRef(ref))
		}
	}
	payloads, err := find(ctx, w.client, secrets.key(w.namespace, ""), workspace.LabelWorkspaceID+"="+w.build.WorkspaceID+",!"+workspace.LabelRecord)
	if err != nil {
		return err
	}
	for _, key := range slices.Concat(keys, payloads, []kube.Key{w.recordKey()}) {
		if err := w.removeAndAwait(ctx, key, w.owns); err != nil && !errors.Is(err, kube.ErrNotServed) {
			return err
		}
	}
	return nil
}

func (w *Workspace) resourceSetKeys(ctx context.Context) ([]kube.Key, error) {
	if w.build.Kind.Confined() {
		return nil, nil
	}
	version, err := w.clusterAPIVersion(ctx)
	if errors.Is(err, kube.ErrNotServed) {
		return nil, nil
	}
	sets := resourceSets(version)
	return []kube.Key{sets.key(w.namespace, w.build.HostName(workspace.AgentSet)), sets.key(w.namespace, w.build.HostName(workspace.StorageSet))}, err
}

// removeResourceSets saves a round of the namespace controller, which would
// meet their finalizers and come back only after several seconds.
func (w *Workspace) removeResourceSets(ctx context.Context) error {
	keys, err := w.resourceSetKeys(ctx)
	if err == nil {
		err = w.remove(ctx, w.client, w.owns, keys...)
	}
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	return err
}

// discardCluster is a stop for on_stop = "delete". The namespace and the record's memory stay.
func (w *Workspace) discardCluster(ctx context.Context, held heldClaims) error {
	if lost := held.withData().where(heldClaim.isWorkload); len(lost) > 0 {
		w.report.Warnf(`on_stop = "delete" destroys the claims %s.`, lost)
	}
	if err := w.removeCluster(ctx); err != nil {
		return err
	}
	w.report.Infof("The cluster is deleted; the next start makes a new one")
	return nil
}

// removeCluster destroys the cluster and its data, and leaves the namespace fit for a new one.
func (w *Workspace) removeCluster(ctx context.Context) error {
	if err := w.cluster().destroy(ctx); err != nil {
		return err
	}
	return w.remember(ctx, (*workspace.Record).ForgetCluster)
}

func (w *Workspace) removeClusterObject(ctx context.Context) error {
	w.report.Infof("Deleting the cluster")
	version, err := w.clusterAPIVersion(ctx)
	if err == nil {
		err = w.removeAndAwait(ctx, w.clusterKey(version), w.owns)
	}
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	return err
}

// removeInnerNamespace deletes the pods and volumes from a cluster that does not take them with it.
func (w *Workspace) removeInnerNamespace(ctx context.Context) error {
	inner, err := w.cluster().reach(ctx)
	if errors.Is(err, errNotRunning) && !w.record.Ran() {
		return nil
	}
	if err != nil {
		return err
	}
	defer inner.close()
	key := namespaces.key("", w.build.InnerNamespace())
	if live, err := inner.Get(ctx, key); err != nil || live == nil || !w.owns(live) {
		return err
	}
	w.report.Infof("Deleting namespace %s from the cluster", key.Name)
	if err := w.remove(ctx, inner.Client, w.owns, key); err != nil {
		return err
	}
	return awaitGone(ctx, w, inner.Client, key, namespaceTroubles)
}

func (w *Workspace) removeAndAwait(ctx context.Context, key kube.Key, doomed func(metav1.Object) bool) error {
	if err := w.remove(ctx, w.client, doomed, key); err != nil {
		return err
	}
	if live, err := w.client.Get(ctx, key); err != nil || live == nil || live.GetDeletionTimestamp() == nil {
		return err
	}
	return awaitGone(ctx, w, w.client, key, func(object *metav1.PartialObjectMetadata) []trouble {
		remedy := "The operator should check that Cluster API and the cluster's provider run, and that the Cluster is not paused."
		if key.Kind == claims.name {
			remedy = "Delete the pods that use it."
		}
		return finalizerTroubles(key.Kind, object, remedy)
	})
}
