package converge

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// Summary is what Coder's state keeps of a workspace, for when its record is gone or out of reach.
type Summary struct {
	// ManagementClusterID identifies the management cluster that last had the workspace.
	ManagementClusterID string `json:"management_cluster_id,omitempty"`
	// These are copies from the record.
	DeleteTimeout time.Duration    `json:"delete_timeout_ns,omitempty"`
	Login         *workspace.Login `json:"login,omitempty"`
	ClusterID     string           `json:"cluster_id,omitempty"`
}

// Summary returns what the next build's [Build] must be given.
func (w *Workspace) Summary() Summary {
	summary := w.build.Summary
	if w.existed || w.created || w.written != "" {
		summary.ManagementClusterID = cmp.Or(w.managementClusterID, summary.ManagementClusterID)
	}
	summary.DeleteTimeout = cmp.Or(w.record.DeleteTimeout, summary.DeleteTimeout)
	if w.record.Ran() {
		summary.Login, summary.ClusterID = cmp.Or(w.record.Login, summary.Login), cmp.Or(w.record.ClusterID, summary.ClusterID)
	}
	return summary
}

// uidOf returns the UID of an object that lasts as long as its cluster, or "" if it may not be read.
func uidOf(ctx context.Context, client *kube.Client, key kube.Key) (string, error) {
	object, err := client.Get(ctx, key)
	if apierrors.IsForbidden(err) {
		return "", nil
	}
	if err != nil || object == nil {
		return "", err
	}
	return string(object.GetUID()), nil
}

// isAnother says that two ids are known to be of different clusters.
func isAnother(recorded, found string) bool {
	return recorded != "" && found != "" && recorded != found
}

// checkManagementCluster refuses a management cluster that is not the workspace's. Its
// absence there would prove nothing. One that has the workspace was restored from the first.
func (w *Workspace) checkManagementCluster(ctx context.Context) (err error) {
	key := namespaces.key("", metav1.NamespaceSystem)
	if w.build.Shared() {
		// The provisioner may have no right outside that namespace.
		key = configMaps.key(w.namespace, "kube-root-ca.crt")
	}
	if w.managementClusterID, err = uidOf(ctx, w.client, key); err != nil || w.existed || w.terminating {
		return err
	}
	if !isAnother(w.build.ManagementClusterID, w.managementClusterID) {
		return nil
	}
	return &report.Failure{
		Cause: report.Foreign, Object: "Management cluster " + w.config.Host,
		Reason: "the workspace was made on another management cluster, and this one does not have it, so nothing was changed",
		Remedy: "The operator must give the provisioner that cluster's kubeconfig, or restore the workspace here. If that cluster is gone for good, delete the workspace with --orphan.",
	}
}

// warnIfUnconfirmed says that a workspace which is not here may be elsewhere, if its state cannot tell.
func (w *Workspace) warnIfUnconfirmed() (unconfirmed bool) {
	if w.build.Serial == 0 || w.terminating || w.build.ManagementClusterID != "" && w.managementClusterID != "" {
		return false
	}
	w.report.Warnf("The management cluster at %s does not have the workspace, and its state does not tell on which one it was made. "+
		"If that is another, the workspace remains there as it was.", w.config.Host)
	return true
}

// identify returns the id of an existing cluster, and refuses one that is not the workspace's, as above.
func (e existing) identify(ctx context.Context, inner *innerCluster, login workspace.Login) (string, error) {
	id, err := uidOf(ctx, inner.Client, namespaces.key("", metav1.NamespaceSystem))
	if err != nil || !isAnother(cmp.Or(e.record.ClusterID, e.build.ClusterID), id) {
		return id, err
	}
	if live, err := inner.Get(ctx, namespaces.key("", e.build.InnerNamespace())); err != nil || live != nil {
		return id, err
	}
	return "", &report.Failure{
		Cause: report.Foreign, Object: "The cluster of " + secrets.key(login.Namespace, login.Secret).String(),
		Reason: "the workspace was made in another cluster, and this one does not have it, so nothing was changed",
		Remedy: "The operator must put that cluster's kubeconfig back, or restore the workspace here. If that cluster is gone for good, delete the workspace with --orphan.",
	}
}
