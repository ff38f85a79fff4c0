package spec

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref names an object on the host or in the workspace's cluster.
type Ref struct {
	Target     Target `json:"target"`
	APIVersion string `json:"api_version"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// RefTo returns the reference to an object.
func RefTo(target Target, object *unstructured.Unstructured) Ref {
	return Ref{target, object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}
}

// GroupVersionKind returns the object's type.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// Identity is equal for references to one object through different API versions.
func (r Ref) Identity() Ref {
	r.APIVersion = r.GroupVersionKind().Group
	return r
}

func (r Ref) Same(other Ref) bool { return r.Name == other.Name && r.Identity() == other.Identity() }

// Matches is [Ref.Same] where one reference may have a namespace that its kind has no use for.
func (r Ref) Matches(other Ref) bool {
	if r.Namespace == "" || other.Namespace == "" {
		r.Namespace = other.Namespace
	}
	return r.Same(other)
}
