package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
)

// TellOfRetainedVolumes names the PersistentVolumes that have outlasted the deleted claims of a host namespace that remains.
func (w *Workspace) TellOfRetainedVolumes(ctx context.Context) {
	if w.Build.Shared() {
		return
	}
	live, err := claims.List(ctx, w.Client, w.Build.Namespace)
	if err != nil {
		w.tellOfUnreadVolumes(err)
		return
	}
	w.TellOfReleasedVolumes(ctx, w.Client, func(claim *corev1.ObjectReference) bool {
		return claim.Namespace == w.Build.Namespace && !slices.ContainsFunc(live, func(other *corev1.PersistentVolumeClaim) bool { return other.UID == claim.UID })
	})
}

// TellOfReleasedVolumes names the PersistentVolumes that are still there, though their claims are deleted.
// It says whether it has seen that there is none.
func (w *Workspace) TellOfReleasedVolumes(ctx context.Context, client *kube.Client, deleted func(claim *corev1.ObjectReference) bool) (none bool) {
	released, err := claims.ListReleased(ctx, client, func(volume *corev1.PersistentVolume) bool { return deleted(volume.Spec.ClaimRef) })
	if err != nil {
		w.tellOfUnreadVolumes(err)
	}
	for _, volume := range released {
		if volume.Stays() {
			w.Report.Warnf("%s", volume.Advice())
		} else {
			w.Report.Infof("Kubernetes is still deleting PersistentVolume %s", volume.Name)
		}
	}
	return err == nil && len(released) == 0
}

func (w *Workspace) tellOfUnreadVolumes(err error) {
	w.Report.Infof("Any PersistentVolume whose reclaim policy is Retain remains. The provisioner could not look for those: %v", err)
}
