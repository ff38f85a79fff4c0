package converge

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// prune deletes the objects of the inventory that are not spared, and returns those that it could not.
func (m *manifestRun) prune(ctx context.Context, spared []workspace.Ref) (gone map[workspace.Ref]bool, failed []failedObject) {
	wanted := map[workspace.Ref]bool{}
	for _, ref := range spared {
		wanted[ref.Identity()] = true
	}
	gone = map[workspace.Ref]bool{}
	for _, ref := range slices.Backward(m.record.Inventory) {
		if ref.Target != m.target || wanted[ref.Identity()] {
			continue
		}
		key := keyOfRef(ref)
		if holdsData(ref.Kind) {
			m.report.Warnf("%s is no longer in the template. It is kept, since it may hold data.", key)
			gone[ref] = true
			continue
		}
		m.report.Infof("Deleting %s, which is no longer in the template", key)
		if err := m.deleteKeepingClaims(ctx, key); err != nil && !errors.Is(err, kube.ErrNotServed) {
			if failed = append(failed, failedObject{key: key, err: err}); !isRefusal(err) {
				break
			}
			continue
		}
		gone[ref] = true
	}
	return gone, failed
}

// deleteKeepingClaims deletes an object of the template's, but not the claims that the garbage collector would delete with it.
func (m *manifestRun) deleteKeepingClaims(ctx context.Context, key kube.Key) error {
	live, err := m.to.Get(ctx, key)
	if err != nil || live == nil || !m.owns(live) {
		return err
	}
	if key.Kind == statefulSets.name {
		// Its controller would otherwise take over a claim that it has not come to yet.
		if err := m.retainClaims(ctx, key); err != nil {
			return err
		}
	}
	// Only a cluster-wide object can own a claim in another namespace.
	objects, err := listClaims(ctx, m.to, key.Namespace)
	if err != nil {
		return err
	}
	for _, claim := range claimsInCluster(objects) {
		for _, owner := range claim.object.OwnerReferences {
			// A pod's own claim is an ephemeral volume.
			if owner.Kind == pods.name {
				continue
			}
			dependent, err := m.dependsOn(ctx, claim.namespace, owner, live.GetUID(), maxOwnerDepth)
			if err == nil && dependent {
				m.report.Warnf("The claim %s would be deleted with %s. It is kept, with its files.", claim, key)
				err = m.detach(ctx, claim, owner)
			}
			if err != nil {
				return err
			}
		}
	}
	return m.remove(ctx, m.to, m.owns, key)
}

// maxOwnerDepth ends the search for an owner, since references can form a circle.
const maxOwnerDepth = 4

// dependsOn says whether a reference leads to the object with a UID, directly or through others.
func (m *manifestRun) dependsOn(ctx context.Context, namespace string, ref metav1.OwnerReference, uid types.UID, depth int) (bool, error) {
	if ref.UID == uid || depth == 0 {
		return ref.UID == uid, nil
	}
	owner, err := m.to.Get(ctx, kind{ref.APIVersion, ref.Kind}.key(namespace, ref.Name))
	if errors.Is(err, kube.ErrNotServed) || apierrors.IsForbidden(err) {
		return false, nil
	}
	if err != nil || owner == nil {
		return false, err
	}
	for _, next := range owner.GetOwnerReferences() {
		if found, err := m.dependsOn(ctx, namespace, next, uid, depth-1); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func (m *manifestRun) retainClaims(ctx context.Context, set kube.Key) error {
	policy := map[string]any{"whenDeleted": "Retain", "whenScaled": "Retain"}
	return m.patch(ctx, m.to, map[string]any{"spec": map[string]any{"persistentVolumeClaimRetentionPolicy": policy}}, set)
}

// detach removes one owner from a claim.
func (m *manifestRun) detach(ctx context.Context, claim heldClaim, owner metav1.OwnerReference) error {
	if owner.Kind == statefulSets.name {
		if err := m.retainClaims(ctx, kind{owner.APIVersion, owner.Kind}.key(claim.namespace, owner.Name)); err != nil {
			return err
		}
	}
	key := claims.key(claim.namespace, claim.name)
	return m.fenced(ctx, m.to, []kube.Key{key}, func(_ int, live *kube.Object) error {
		if live == nil {
			return nil
		}
		others := slices.DeleteFunc(live.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID })
		patch := m.stamped(&kube.Object{}, live)
		patch.SetOwnerReferences(append([]metav1.OwnerReference{}, others...))
		_, err := m.to.Patch(ctx, key, patch, metav1.PatchOptions{})
		return err
	})
}
