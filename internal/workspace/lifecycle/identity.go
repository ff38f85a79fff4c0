package lifecycle

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
)

// ErrAnotherCluster says that the kubeconfig does not lead to the management cluster that has the workspace.
var ErrAnotherCluster = errors.New("another management cluster")

// Summary returns what the next build's [record.Build] must be given.
func (w *Workspace) Summary() record.Summary {
	summary := w.Build.Summary
	if w.Existed || w.created || w.Store.Acquired() {
		summary.ManagementClusterID = cmp.Or(w.managementClusterID, summary.ManagementClusterID)
	}
	summary.DeleteTimeout = cmp.Or(w.Store.Record.DeleteTimeout, summary.DeleteTimeout)
	if w.Store.Record.Ran() {
		summary.Login, summary.ClusterID = cmp.Or(w.Store.Record.Login, summary.Login), cmp.Or(w.Store.Record.ClusterID, summary.ClusterID)
	}
	return summary
}

// checkManagementCluster refuses a management cluster that is not the one the workspace was made on,
// since the workspace's absence there would prove nothing. One that has the workspace is accepted, as after a restore.
func (w *Workspace) checkManagementCluster(ctx context.Context) (err error) {
	key := kube.Namespaces.Key("", metav1.NamespaceSystem)
	if w.Build.Shared() {
		// The provisioner may have no right outside that namespace.
		key = kube.ConfigMaps.Key(w.Build.Namespace, "kube-root-ca.crt")
	}
	if w.managementClusterID, err = kube.UID(ctx, w.Client, key); err != nil || w.Existed || w.terminating {
		return err
	}
	if !record.IsAnotherCluster(w.Build.ManagementClusterID, w.managementClusterID) {
		return nil
	}
	return &report.Failure{
		Cause: report.Foreign, Object: "Management cluster " + w.Config.Host, Err: ErrAnotherCluster,
		Reason: "the workspace was made on another management cluster, and this one does not have it, so nothing was changed",
		Remedy: "The operator must give the provisioner that cluster's kubeconfig, or restore the workspace here. If that cluster is gone for good, delete the workspace with --orphan.",
	}
}

// warnIfUnconfirmed says that a workspace which is not here may be elsewhere, if its state cannot tell.
func (w *Workspace) warnIfUnconfirmed() (unconfirmed bool) {
	if w.Build.Serial == 0 || w.terminating || w.Build.ManagementClusterID != "" && w.managementClusterID != "" {
		return false
	}
	w.Report.Warnf("The management cluster at %s does not have the workspace, and its state does not tell on which one it was made. "+
		"If that is another, the workspace remains there as it was.", w.Config.Host)
	return true
}
