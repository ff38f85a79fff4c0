package converge

import (
	"cmp"
	"context"
	"errors"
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
	return w.transition(ctx, cmp.Or(w.record.DeleteTimeout, defaultDeleteTimeout), func(ctx context.Context) error {
		key := namespaces.key("", w.namespace)
		if w.existed {
			if err := w.claim(ctx); err != nil {
				return err
			}
			// The provider skips Helm's uninstall in a namespace that is being
			// deleted, which would leak the release's cluster-wide objects.
			if err := w.step("delete", "cluster", func() error { return w.removeCluster(ctx) }); err != nil {
				return err
			}
		}
		if err := w.step("delete", "namespace", func() error {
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
		}); err != nil {
			return err
		}
		w.report.Infof("Nothing remains of the workspace")
		return nil
	})
}

// removeResourceSets saves a round of the namespace controller, which would
// meet their finalizers and come back only after several seconds.
func (w *Workspace) removeResourceSets(ctx context.Context) error {
	version, err := w.clusterAPIVersion(ctx)
	if err == nil {
		sets := kind{addonsGroup + "/" + version, "ClusterResourceSet"}
		err = w.remove(ctx, w.client, w.owns, sets.key(w.namespace, workspace.AgentSet), sets.key(w.namespace, workspace.StorageSet))
	}
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	return err
}

// discardCluster is a stop for on_stop = "delete". The namespace and the record's memory stay.
func (w *Workspace) discardCluster(ctx context.Context) error {
	if err := w.removeCluster(ctx); err != nil {
		return err
	}
	w.report.Infof("The cluster is deleted; the next start makes a new one")
	return nil
}

// removeCluster destroys the cluster and its data, and leaves the namespace fit for a new one.
func (w *Workspace) removeCluster(ctx context.Context) error {
	w.report.Infof("Deleting the cluster")
	keys := []kube.Key{w.vclusterKey()}
	if version, err := w.clusterAPIVersion(ctx); err == nil {
		// Cluster API deletes the VCluster, but only one that it has taken up.
		keys = []kube.Key{w.clusterKey(version), w.vclusterKey()}
	} else if !errors.Is(err, kube.ErrNotServed) {
		return err
	}
	for _, key := range keys {
		if err := w.removeAndAwait(ctx, key, w.owns); err != nil && !errors.Is(err, kube.ErrNotServed) {
			return err
		}
	}
	// Helm's uninstall normally has done this.
	if err := w.scale(ctx, w.client, 0, w.statefulSetKey()); err != nil {
		return err
	}
	if err := w.drain(ctx); err != nil {
		return err
	}
	left, err := find(ctx, w.client, claims.key(w.namespace, ""), "")
	if err != nil {
		return err
	}
	for _, key := range left {
		if err := w.removeAndAwait(ctx, key, func(claim metav1.Object) bool { return isSynced(claim) || claim.GetName() == controlPlaneClaim }); err != nil {
			return err
		}
	}
	if err := w.remove(ctx, w.client, w.owns, w.loginKey()); err != nil {
		return err
	}
	return w.remember(ctx, (*workspace.Record).ForgetCluster)
}

func (w *Workspace) removeAndAwait(ctx context.Context, key kube.Key, doomed func(metav1.Object) bool) error {
	if err := w.remove(ctx, w.client, doomed, key); err != nil {
		return err
	}
	if live, err := w.client.Get(ctx, key); err != nil || live == nil || live.GetDeletionTimestamp() == nil {
		return err
	}
	return awaitGone(ctx, w, w.client, key, func(object *metav1.PartialObjectMetadata) []trouble {
		remedy := "The operator should check that Cluster API and the vcluster provider run, and that the Cluster is not paused."
		if key.Kind == claims.name {
			remedy = "Delete the pods that use it."
		}
		return finalizerTroubles(key.Kind, object, remedy)
	})
}
