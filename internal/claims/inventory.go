// Package claims lists the PersistentVolumeClaims that a cluster really holds, and
// decides from that list what may be done without losing data.
package claims

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

// vcluster's annotations on the host's copy of an object.
const (
	annotationInnerName      = "vcluster.loft.sh/object-name"
	AnnotationInnerNamespace = "vcluster.loft.sh/object-namespace"
)

// Claim is a PersistentVolumeClaim that a workspace's cluster holds, whoever made it.
type Claim struct {
	// Object is the claim as it was read, which for a vcluster may be the host's copy.
	Object *corev1.PersistentVolumeClaim
	// Namespace and name are those that the owner sees. The control plane's claims have no namespace.
	Namespace, Name string
	// statefulSet names the part of the control plane that the claim belongs to, if any.
	statefulSet string
}

func (c Claim) String() string {
	if c.statefulSet != "" {
		return "the control plane's " + c.Name
	}
	return c.Namespace + "/" + c.Name
}

func (c Claim) Deleting() bool { return c.Object.DeletionTimestamp != nil }

// hasData says that the claim has storage, and is going to keep it.
func (c Claim) hasData() bool { return c.Object.Spec.VolumeName != "" && !c.Deleting() }

func (c Claim) IsWorkload() bool { return c.statefulSet == "" }

// Inventory is the inventory that every decision about data works from. It
// counts the claims that are there, and not those that a template names.
type Inventory []Claim

// InCluster takes stock of claims that were read from the workspace's own API server.
func InCluster(objects []*corev1.PersistentVolumeClaim) Inventory {
	var held Inventory
	for _, object := range objects {
		held = append(held, Claim{Object: object, Namespace: object.Namespace, Name: object.Name})
	}
	return held
}

// OnHost takes stock of a vcluster's claims from its host namespace. That
// works while it sleeps, and whatever its owner has done to it.
func OnHost(objects []*corev1.PersistentVolumeClaim) Inventory {
	var held Inventory
	for _, object := range objects {
		if IsSynced(object) {
			held = append(held, Claim{Object: object, Namespace: object.Annotations[AnnotationInnerNamespace], Name: object.Annotations[annotationInnerName]})
		} else if set := controlPlaneSetOf(object.Name); set != "" {
			held = append(held, Claim{Object: object, Name: object.Name, statefulSet: set})
		}
	}
	return held
}

// controlPlaneSetOf knows the chart's claims by their names, data-STATEFULSET-ORDINAL.
func controlPlaneSetOf(claim string) string {
	for _, set := range []string{spec.ClusterName, spec.EtcdName} {
		if ordinal, ok := strings.CutPrefix(claim, "data-"+set+"-"); ok {
			if _, err := strconv.Atoi(ordinal); err == nil {
				return set
			}
		}
	}
	return ""
}

// List reads the claims of one namespace, or without one of all.
func List(ctx context.Context, client *kube.Client, namespace string) ([]*corev1.PersistentVolumeClaim, error) {
	return kube.List[corev1.PersistentVolumeClaim](ctx, client, kube.Claims.Key(namespace, ""), "")
}

func (h Inventory) Where(keep func(Claim) bool) Inventory {
	return slices.DeleteFunc(slices.Clone(h), func(c Claim) bool { return !keep(c) })
}

func (h Inventory) WithData() Inventory { return h.Where(Claim.hasData) }

// Find returns the claim that the owner knows by this name, or nil.
func (h Inventory) Find(namespace, name string) *corev1.PersistentVolumeClaim {
	for _, claim := range h {
		if claim.Namespace == namespace && claim.Name == name {
			return claim.Object
		}
	}
	return nil
}

func (h Inventory) String() string {
	var names []string
	for _, claim := range h[:min(len(h), report.MaxNamed)] {
		names = append(names, claim.String())
	}
	if len(h) > report.MaxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(h)-report.MaxNamed))
	}
	return strings.Join(names, ", ")
}

func IsSynced(object metav1.Object) bool {
	return object.GetLabels()[spec.LabelSynced] == spec.ClusterName
}
