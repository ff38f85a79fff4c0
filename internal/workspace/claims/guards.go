package claims

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// StoreLost says that the claims which hold the cluster's objects are gone.
// storeOwner is [spec.Values.StoreOwner].
func StoreLost(found Inventory, storeOwner string) bool {
	return storeOwner != "" && !slices.ContainsFunc(found, func(c Claim) bool { return c.statefulSet == storeOwner && !c.Deleting() })
}

// CheckStore refuses to start an empty control plane beside claims with data.
// Its syncer would take them for leftovers, and delete them.
func CheckStore(found Inventory, storeOwner, namespace string) error {
	endangered := found.WithData().Where(Claim.IsWorkload)
	if len(endangered) == 0 || !StoreLost(found, storeOwner) {
		return nil
	}
	return &report.Failure{
		Cause: report.Data, Object: kube.Claims.Key(namespace, "data-"+storeOwner+"-0").String(),
		Reason: fmt.Sprintf("the control plane's data is gone, and an empty control plane would delete the claims %s", endangered),
		Remedy: "Restore this claim from a backup. Or reset the cluster with the build option that the template's reset_parameter names, " +
			"which keeps the template's volumes and destroys the other claims.",
	}
}

// NeverBound says that a claim of the control plane has no volume, and that no workload's has one.
// A StatefulSet's claim cannot be corrected, only made again, and such a cluster has nothing to lose by that.
func NeverBound(found Inventory) bool {
	unbound := func(c Claim) bool { return !c.IsWorkload() && c.Object.Spec.VolumeName == "" }
	return slices.ContainsFunc(found, unbound) && len(found.WithData().Where(Claim.IsWorkload)) == 0
}

// ClassOf returns the name of a claim's StorageClass, or "" if it has none.
func ClassOf(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.StorageClassName == nil {
		return ""
	}
	return *claim.Spec.StorageClassName
}

// Matches says whether a claim has the settings that cannot change. A volume that names no class accepts any.
func Matches(claim *corev1.PersistentVolumeClaim, volume spec.Volume) bool {
	return (volume.StorageClass == "" || ClassOf(claim) == volume.StorageClass) && slices.Contains(claim.Spec.AccessModes, volume.AccessMode)
}

// LostToReset returns the claims that a reset deletes: all but those of the volumes that it keeps.
func LostToReset(found Inventory, layout spec.Layout, kept []spec.Volume) Inventory {
	return found.Where(func(c Claim) bool {
		return !c.IsWorkload() || !slices.ContainsFunc(kept, func(v spec.Volume) bool { return layout.Resolve(v.Namespace) == c.Namespace && v.Name == c.Name })
	})
}

// annotationBound is set by Kubernetes in the same write that binds a claim. The claim's phase follows later.
const annotationBound = "pv.kubernetes.io/bind-completed"

// MissingVolume returns the name of the PersistentVolume that a claim names and does not have, or "". claim may be nil.
// vcluster makes such a claim when it wakes and finds the host's copy of a bound one gone.
func MissingVolume(claim *corev1.PersistentVolumeClaim) string {
	if claim != nil && (claim.Status.Phase == corev1.ClaimLost || claim.Status.Phase == corev1.ClaimPending && claim.Annotations[annotationBound] == "") {
		return claim.Spec.VolumeName
	}
	return ""
}
