package cluster

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/internal/cluster/fleet"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Workspace is what one build has of a workspace: its record, and the means to change its objects.
type Workspace struct {
	Build  *record.Build
	Report *report.Reporter
	Store  *record.Store
	Write  apply.Writer

	// Host is the management cluster, which Client and Config reach. All are nil unless the workspace is [spec.Home.Managed].
	Host   *fleet.Host
	Client *kube.Client
	Config *rest.Config
	// Existed says that the build found the workspace there: its namespace, or its record in a shared one.
	Existed bool
}

// Await is [await.Until], with this build's log.
func (w *Workspace) Await(ctx context.Context, watcher *kube.Watcher, what string, look func() (await.Progress, error)) error {
	return await.Until(ctx, w.Report, watcher, what, look)
}

// Inventory returns the inventory of the objects in the management cluster, or in the workspace's own.
func (w *Workspace) Inventory(target spec.Target, client *kube.Client) *apply.Inventory {
	return &apply.Inventory{Write: w.Write, Report: w.Report, To: client, Target: target}
}

// AgentNamespaces returns the namespaces of the workspace's cluster that may hold agents or volumes.
func (w *Workspace) AgentNamespaces() []string {
	return append([]string{w.Build.InnerNamespace()}, w.Store.Record.Namespaces...)
}

// ListInAgentNamespaces names the objects of a kind that match a label selector, in all [Workspace.AgentNamespaces].
func (w *Workspace) ListInAgentNamespaces(ctx context.Context, inner *Connection, kind kube.Kind, selector string) (keys []kube.Key, _ error) {
	for _, namespace := range w.AgentNamespaces() {
		found, err := kube.ListKeys(ctx, inner.Client, kind.Key(namespace, ""), selector)
		if err != nil {
			return nil, err
		}
		keys = append(keys, slices.DeleteFunc(found, func(key kube.Key) bool { return slices.Contains(keys, key) })...)
	}
	return keys, nil
}

// OwnerHasAccess says that the owner may have changed anything in the cluster, since it is theirs and has started before.
func (w *Workspace) OwnerHasAccess() bool {
	return !w.Build.Kind.Confined() && w.Store.Record.Started().Completed
}

// ApplyToHost applies objects to the management cluster. It refuses to change one that is not the workspace's.
func (w *Workspace) ApplyToHost(ctx context.Context, objects ...*kube.Object) error {
	return w.Write.Apply(ctx, w.Client, objects, w.Build.CheckOwns)
}

// DeleteAndAwait deletes an object of the management cluster if chosen accepts it, and waits until it is gone.
func (w *Workspace) DeleteAndAwait(ctx context.Context, key kube.Key, chosen func(metav1.Object) bool) error {
	if err := w.Write.Delete(ctx, w.Client, chosen, key); err != nil {
		return err
	}
	if live, err := w.Client.Get(ctx, key); err != nil || live == nil || live.GetDeletionTimestamp() == nil {
		return err
	}
	return await.Gone(ctx, w.Report, w.Client, key, func(object *metav1.PartialObjectMetadata) []await.Trouble {
		remedy := "The operator should check that Cluster API and the cluster's provider run, and that the Cluster is not paused."
		if key.Kind == kube.Claims.Name() {
			remedy = "Delete the pods that use it."
		}
		return await.FinalizerTroubles(key.Kind, object, remedy)
	})
}

// DestroyCluster destroys a cluster with its data, and records that it is gone.
func (w *Workspace) DestroyCluster(ctx context.Context, c Cluster) error {
	if err := w.Store.Update(ctx, func(stored *record.Record) { stored.Deleting = true }); err != nil {
		return err
	}
	if err := c.Destroy(ctx); err != nil {
		return err
	}
	return w.Store.Update(ctx, (*record.Record).ForgetCluster)
}
