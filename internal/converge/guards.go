package converge

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// This file decides what may be done to data. Its functions do no I/O.

// storeLost says that the claims which hold the cluster's objects are gone.
// storeOwner is [workspace.Values.StoreOwner].
func storeLost(held heldClaims, storeOwner string) bool {
	return storeOwner != "" && !slices.ContainsFunc(held, func(c heldClaim) bool { return c.statefulSet == storeOwner && !c.deleting() })
}

// checkStore refuses to start an empty control plane beside claims with data.
// Its syncer would take them for leftovers, and delete them.
func checkStore(held heldClaims, storeOwner, namespace string) error {
	endangered := held.withData().where(heldClaim.isWorkload)
	if len(endangered) == 0 || !storeLost(held, storeOwner) {
		return nil
	}
	return &report.Failure{
		Cause: report.Data, Object: claims.key(namespace, "data-"+storeOwner+"-0").String(),
		Reason: fmt.Sprintf("the control plane's data is gone, and an empty control plane would delete the claims %s", endangered),
		Remedy: "Restore this claim from a backup. To start empty instead, delete the other claims in the namespace.",
	}
}

// claimsAgainstDiscard returns the claims that keep on_stop = "delete" from deleting
// a cluster. One that was disposable from its first start has promised to keep none.
func claimsAgainstDiscard(disposable bool, held heldClaims) heldClaims {
	if disposable {
		return nil
	}
	return held.withData()
}

// madeByLastBuild stands in for [workspace.Record.Disposable] in a record of
// release 7f03440. There, a disposable cluster never outlived the stop after its start.
func madeByLastBuild(cluster metav1.Object, last workspace.Holder) bool {
	return !last.Began.IsZero() && !cluster.GetCreationTimestamp().Time.Before(last.Began.Truncate(time.Second))
}

// holdsData says that deleting an object may destroy what the template cannot make again.
func holdsData(kind string) bool {
	return slices.Contains([]string{claims.name, "PersistentVolume", namespaces.name, definitionKind}, kind)
}

// replaceable says whether an object that cannot be updated may be deleted and made again.
func replaceable(live *kube.Object) bool {
	// What a custom resource stands for, such as a database, may go with it.
	builtIn := []string{"", "apps", "batch", "policy", "discovery.k8s.io", "networking.k8s.io", "node.k8s.io", "rbac.authorization.k8s.io", "scheduling.k8s.io", "storage.k8s.io"}
	kind := live.GroupVersionKind().GroupKind()
	if !slices.Contains(builtIn, kind.Group) || holdsData(kind.Kind) || isShared(live) {
		return false
	}
	if kind == (schema.GroupKind{Kind: secrets.name}) || kind == (schema.GroupKind{Kind: "ConfigMap"}) {
		// Somebody else's entries are data.
		return !slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != kube.FieldManager })
	}
	return true
}

// isShared says that a manifest may add to an object that it did not make.
func isShared(object *kube.Object) bool {
	return object.GetKind() == namespaces.name || object.GetKind() == accounts.name && object.GetName() == "default"
}
