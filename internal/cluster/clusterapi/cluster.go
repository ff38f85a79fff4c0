// Package clusterapi holds what every cluster that Cluster API knows has in common:
// its Cluster, and the ClusterResourceSets that deliver its volumes and first agents.
package clusterapi

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// The API groups of Clusters and of ClusterResourceSets.
const (
	Group       = "cluster.x-k8s.io"
	AddonsGroup = "addons.cluster.x-k8s.io"
)

// Condition is the part that all of Cluster API's kinds of condition share.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Version returns the newest version of Cluster API that the host serves.
func Version(ctx context.Context, w *cluster.Workspace) (string, error) {
	return w.Client.FirstServed(ctx, schema.GroupKind{Group: Group, Kind: "Cluster"}, "v1beta2", "v1beta1")
}

// Key names the workspace's Cluster in one version of the API.
func Key(w *cluster.Workspace, version string) kube.Key {
	return kube.KindOf(Group+"/"+version, "Cluster").Key(w.Build.Namespace, w.Build.ClusterName())
}

// Get returns the workspace's Cluster, or nil if it has none or Cluster API is not installed.
func Get(ctx context.Context, w *cluster.Workspace) (*kube.Object, error) {
	version, err := Version(ctx, w)
	if errors.Is(err, kube.ErrNotServed) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return w.Client.Get(ctx, Key(w, version))
}

// DeleteCluster deletes the workspace's Cluster, if it has one, and waits until it is gone.
func DeleteCluster(ctx context.Context, w *cluster.Workspace) error {
	live, err := Get(ctx, w)
	if err != nil || live == nil {
		return err
	}
	return w.DeleteAndAwait(ctx, kube.KeyOf(live), w.Build.Owns)
}

// AwaitDeletion waits for a Cluster that somebody has deleted, so that it can be made again.
func AwaitDeletion(ctx context.Context, w *cluster.Workspace) error {
	live, err := Get(ctx, w)
	if err != nil || live == nil || live.GetDeletionTimestamp() == nil {
		return err
	}
	return w.DeleteAndAwait(ctx, kube.KeyOf(live), w.Build.Owns)
}
