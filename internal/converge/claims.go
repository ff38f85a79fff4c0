package converge

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// vcluster's annotations on the host's copy of an object.
const (
	annotationInnerName      = "vcluster.loft.sh/object-name"
	annotationInnerNamespace = "vcluster.loft.sh/object-namespace"
)

// heldClaim is a PersistentVolumeClaim that a workspace's cluster holds, whoever made it.
type heldClaim struct {
	// object is the claim as it was read, which for a vcluster may be the host's copy.
	object *corev1.PersistentVolumeClaim
	// namespace and name are those that the owner sees. The control plane's claims have no namespace.
	namespace, name string
	// statefulSet names the part of the control plane that the claim belongs to, if any.
	statefulSet string
}

func (c heldClaim) String() string {
	if c.statefulSet != "" {
		return "the control plane's " + c.name
	}
	return c.namespace + "/" + c.name
}

func (c heldClaim) deleting() bool { return c.object.DeletionTimestamp != nil }

// hasData says that the claim has storage, and is going to keep it.
func (c heldClaim) hasData() bool { return c.object.Spec.VolumeName != "" && !c.deleting() }

func (c heldClaim) isWorkload() bool { return c.statefulSet == "" }

// heldClaims is the inventory that every decision about data works from. It
// counts the claims that are there, and not those that a template names.
type heldClaims []heldClaim

// claimsInCluster takes stock of claims that were read from the workspace's own API server.
func claimsInCluster(objects []*corev1.PersistentVolumeClaim) heldClaims {
	var held heldClaims
	for _, object := range objects {
		held = append(held, heldClaim{object: object, namespace: object.Namespace, name: object.Name})
	}
	return held
}

// claimsOnHost takes stock of a vcluster's claims from its host namespace. That
// works while it sleeps, and whatever its owner has done to it.
func claimsOnHost(objects []*corev1.PersistentVolumeClaim) heldClaims {
	var held heldClaims
	for _, object := range objects {
		if isSynced(object) {
			held = append(held, heldClaim{object: object, namespace: object.Annotations[annotationInnerNamespace], name: object.Annotations[annotationInnerName]})
		} else if set := controlPlaneSetOf(object.Name); set != "" {
			held = append(held, heldClaim{object: object, name: object.Name, statefulSet: set})
		}
	}
	return held
}

// controlPlaneSetOf knows the chart's claims by their names, data-STATEFULSET-ORDINAL.
func controlPlaneSetOf(claim string) string {
	for _, set := range []string{workspace.ClusterName, workspace.EtcdName} {
		if ordinal, ok := strings.CutPrefix(claim, "data-"+set+"-"); ok {
			if _, err := strconv.Atoi(ordinal); err == nil {
				return set
			}
		}
	}
	return ""
}

// listClaims reads the claims of one namespace, or without one of all.
func listClaims(ctx context.Context, client *kube.Client, namespace string) ([]*corev1.PersistentVolumeClaim, error) {
	return kube.List[corev1.PersistentVolumeClaim](ctx, client, claims.key(namespace, ""), "")
}

// clusterClaims reads all claims that are the workspace's through its own API server.
func (w *Workspace) clusterClaims(ctx context.Context, inner *innerCluster) (heldClaims, error) {
	namespace := ""
	if w.build.Kind.Confined() {
		namespace = w.build.InnerNamespace()
	}
	objects, err := listClaims(ctx, inner.Client, namespace)
	return claimsInCluster(objects), err
}

func (h heldClaims) where(keep func(heldClaim) bool) heldClaims {
	return slices.DeleteFunc(slices.Clone(h), func(c heldClaim) bool { return !keep(c) })
}

func (h heldClaims) withData() heldClaims { return h.where(heldClaim.hasData) }

// find returns the claim that the owner knows by this name, or nil.
func (h heldClaims) find(namespace, name string) *corev1.PersistentVolumeClaim {
	for _, claim := range h {
		if claim.namespace == namespace && claim.name == name {
			return claim.object
		}
	}
	return nil
}

// maxNamed is how many things a message names before it counts the rest.
const maxNamed = 10

func (h heldClaims) String() string {
	var names []string
	for _, claim := range h[:min(len(h), maxNamed)] {
		names = append(names, claim.String())
	}
	if len(h) > maxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(h)-maxNamed))
	}
	return strings.Join(names, ", ")
}
