package apply

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Leaving returns those of the objects that an inventory had which are not wanted any more, each once, the newest first.
func Leaving(had, wanted []spec.Ref) (refs []spec.Ref) {
	seen := map[spec.Ref]bool{}
	for _, ref := range wanted {
		seen[ref.Identity()] = true
	}
	for _, ref := range slices.Backward(had) {
		if !seen[ref.Identity()] {
			refs, seen[ref.Identity()] = append(refs, ref), true
		}
	}
	return refs
}

// Labelled is an inventory that the cluster itself keeps: the objects of some kinds that bear a label. They hold no data.
type Labelled struct {
	Label      string
	Kinds      []kube.Kind
	Namespaces []string
}

// Keys names the inventory's objects.
func (l Labelled) Keys(ctx context.Context, client *kube.Client) (keys []kube.Key, _ error) {
	var lists []kube.Key
	for _, kind := range l.Kinds {
		for _, namespace := range l.Namespaces {
			lists = append(lists, kind.Key(namespace, ""))
		}
	}
	found, err := kube.InParallel(ctx, lists, func(ctx context.Context, list kube.Key) ([]kube.Key, error) {
		return kube.ListKeys(ctx, client, list, l.Label)
	})
	// A kind that has no namespace is listed for each.
	for _, key := range slices.Concat(found...) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys, err
}

// Prune deletes those objects of a labelled inventory that are not wanted, and that chosen accepts.
func (w Writer) Prune(ctx context.Context, client *kube.Client, from Labelled, chosen func(metav1.Object) bool, wanted ...*kube.Object) error {
	had, err := from.Keys(ctx, client)
	if err != nil {
		return err
	}
	kept := kube.KeysOf(wanted)
	return w.Delete(ctx, client, chosen, slices.DeleteFunc(had, func(key kube.Key) bool { return slices.Contains(kept, key) })...)
}

// prune deletes objects of the inventory, and returns those that it could not.
func (v *Inventory) prune(ctx context.Context, leaving []spec.Ref) (gone map[spec.Ref]bool, failed []failedObject) {
	gone = map[spec.Ref]bool{}
	for _, ref := range leaving {
		key := KeyOfRef(ref)
		if HoldsData(ref.Kind) {
			gone[ref] = true
			continue
		}
		if err := v.pruneOne(ctx, key); err != nil && !errors.Is(err, kube.ErrNotServed) {
			if failed = append(failed, failedObject{key: key, err: err}); !isRefusal(err) {
				break
			}
			continue
		}
		gone[ref] = true
	}
	return gone, failed
}

func (v *Inventory) pruneOne(ctx context.Context, key kube.Key) error {
	if live, err := v.To.Get(ctx, key); err != nil || live != nil && isTakenOver(live, v.Write.Store.Record.Releases) {
		return err
	}
	v.Report.Infof("Deleting %s, which is no longer in the template", key)
	return v.deleteKeepingClaims(ctx, key)
}

// isTakenOver says that an object which has left the manifests now belongs to an agent, or to one of the template's releases.
func isTakenOver(live *kube.Object, releases []record.Release) bool {
	return live.GetLabels()[spec.LabelPod] != "" ||
		slices.ContainsFunc(releases, func(release record.Release) bool { return helmchart.InstalledBy(live, release.Namespace, release.Name) })
}

// deleteKeepingClaims deletes an object of the template's, but not the claims that the garbage collector would delete with it.
func (v *Inventory) deleteKeepingClaims(ctx context.Context, key kube.Key) error {
	live, err := v.To.Get(ctx, key)
	if err != nil || live == nil || !v.Write.Build.Owns(live) {
		return err
	}
	if err := v.KeepClaims(ctx, live); err != nil {
		return err
	}
	return v.Write.Delete(ctx, v.To, v.Write.Build.Owns, key)
}

// KeepClaims frees the claims that the garbage collector would delete with an object.
func (v *Inventory) KeepClaims(ctx context.Context, live *kube.Object) error {
	key := kube.KeyOf(live)
	if err := v.detachClaims(ctx, live); err != nil || key.Kind != kube.StatefulSets.Name() {
		return err
	}
	// Its controller may take over more claims until it is told not to.
	if err := v.retainClaims(ctx, key); err != nil {
		return err
	}
	return v.detachClaims(ctx, live)
}

func (v *Inventory) detachClaims(ctx context.Context, live *kube.Object) error {
	key := kube.KeyOf(live)
	// Only a cluster-wide object can own a claim in another namespace.
	objects, err := claims.List(ctx, v.To, key.Namespace)
	if err != nil {
		return err
	}
	for _, claim := range claims.InCluster(objects) {
		for _, owner := range claim.Object.OwnerReferences {
			// A pod's own claim is an ephemeral volume.
			if owner.Kind == kube.Pods.Name() {
				continue
			}
			dependent, err := v.dependsOn(ctx, claim.Namespace, owner, live.GetUID(), maxOwnerDepth)
			if err == nil && dependent {
				v.Report.Warnf("The claim %s would be deleted with %s. It is kept, with its files.", claim, key)
				err = v.detach(ctx, claim, owner)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// maxOwnerDepth ends the search for an owner, since references can form a circle.
const maxOwnerDepth = 4

// dependsOn says whether a reference leads to the object with a UID, directly or through others.
func (v *Inventory) dependsOn(ctx context.Context, namespace string, ref metav1.OwnerReference, uid types.UID, depth int) (bool, error) {
	if ref.UID == uid || depth == 0 {
		return ref.UID == uid, nil
	}
	owner, err := v.To.Get(ctx, kube.KindOf(ref.APIVersion, ref.Kind).Key(namespace, ref.Name))
	if errors.Is(err, kube.ErrNotServed) || apierrors.IsForbidden(err) {
		return false, nil
	}
	if err != nil || owner == nil {
		return false, err
	}
	for _, next := range owner.GetOwnerReferences() {
		if found, err := v.dependsOn(ctx, namespace, next, uid, depth-1); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func (v *Inventory) retainClaims(ctx context.Context, set kube.Key) error {
	policy := map[string]any{"whenDeleted": "Retain", "whenScaled": "Retain"}
	return v.Write.Patch(ctx, v.To, map[string]any{"spec": map[string]any{"persistentVolumeClaimRetentionPolicy": policy}}, set)
}

// detach removes one owner from a claim.
func (v *Inventory) detach(ctx context.Context, claim claims.Claim, owner metav1.OwnerReference) error {
	if owner.Kind == kube.StatefulSets.Name() {
		if err := v.retainClaims(ctx, kube.KindOf(owner.APIVersion, owner.Kind).Key(claim.Namespace, owner.Name)); err != nil {
			return err
		}
	}
	key := kube.Claims.Key(claim.Namespace, claim.Name)
	return v.Write.Each(ctx, v.To, []kube.Key{key}, func(_ int, live *kube.Object) error {
		if live == nil {
			return nil
		}
		others := slices.DeleteFunc(live.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID })
		patch := v.Write.Stamped(&kube.Object{}, live)
		patch.SetOwnerReferences(append([]metav1.OwnerReference{}, others...))
		_, err := v.To.Patch(ctx, key, patch, metav1.PatchOptions{})
		return err
	})
}

// HoldsData says that deleting an object may destroy what the template cannot make again.
func HoldsData(kind string) bool {
	return slices.Contains([]string{kube.Claims.Name(), "PersistentVolume", kube.Namespaces.Name(), definitionKind}, kind)
}

// replaceable says whether an object that cannot be updated may be deleted and made again.
func replaceable(live *kube.Object) bool {
	// What a custom resource stands for, such as a database, may go with it.
	builtIn := []string{"", "apps", "batch", "policy", "discovery.k8s.io", "networking.k8s.io", "node.k8s.io", "rbac.authorization.k8s.io", "scheduling.k8s.io", "storage.k8s.io"}
	kind := live.GroupVersionKind().GroupKind()
	if !slices.Contains(builtIn, kind.Group) || HoldsData(kind.Kind) || isShared(live) {
		return false
	}
	if kind == (schema.GroupKind{Kind: kube.Secrets.Name()}) || kind == (schema.GroupKind{Kind: "ConfigMap"}) {
		// Somebody else's entries are data.
		return !slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != kube.FieldManager })
	}
	return true
}

// isShared says that a manifest may add to an object that it did not make.
func isShared(object *kube.Object) bool {
	return object.GetKind() == kube.Namespaces.Name() || object.GetKind() == kube.ServiceAccounts.Name() && object.GetName() == "default"
}
