package spec

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Volume is a workspace_volume, or a claim that the template writes as a Kubernetes object.
type Volume struct {
	Address string `cbor:"Address" json:"-"`
	// Namespace is empty for [Layout.InnerNamespace].
	Namespace    string                            `json:"namespace,omitempty"`
	Name         string                            `json:"name"`
	Size         resource.Quantity                 `json:"size"`
	StorageClass string                            `json:"storage_class,omitempty"`
	AccessMode   corev1.PersistentVolumeAccessMode `json:"access_mode"`
	// Written is the template's own object, and nil for a workspace_volume.
	Written *corev1.PersistentVolumeClaim `cbor:"Written" json:"-"`
	// Wait is nil unless the start waits for the claim to be bound.
	Wait *Wait `cbor:"Wait" json:"-"`
}

// ID tells a workspace's volumes apart, in messages and in the record.
func (v Volume) ID() string {
	if v.Namespace == "" {
		return v.Name
	}
	return v.Namespace + "/" + v.Name
}

// FindVolume returns the volume with a [Volume.ID], and whether there is one.
func FindVolume(volumes []Volume, id string) (Volume, bool) {
	if i := slices.IndexFunc(volumes, func(v Volume) bool { return v.ID() == id }); i >= 0 {
		return volumes[i], true
	}
	return Volume{}, false
}

// Resolve returns the namespace that a [Volume] or [Pod] with this Namespace is in.
func (l Layout) Resolve(namespace string) string { return cmp.Or(namespace, l.InnerNamespace()) }

// Abbreviate is the reverse of [Layout.Resolve].
func (l Layout) Abbreviate(namespace string) string {
	if namespace == l.InnerNamespace() {
		return ""
	}
	return namespace
}
