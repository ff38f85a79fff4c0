package check

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// Scope says whether a kind's objects have a namespace.
type Scope int

// The scopes. That of a custom resource is unknown.
const (
	UnknownScope Scope = iota
	Namespaced
	ClusterWide
)

// ScopeOf returns the scope of one of Kubernetes' long-standing kinds.
func ScopeOf(kind schema.GroupVersionKind) Scope {
	switch namespaced, known := openapi.IsNamespaceScoped(kyaml.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}); {
	case !known:
		return UnknownScope
	case namespaced:
		return Namespaced
	}
	return ClusterWide
}

// removable is a type of an alpha or beta API.
type removable interface{ APILifecycleRemoved() (major, minor int) }

// served finds an API version that is gone, and a kind that one of Kubernetes' own groups does not have.
func (c Cluster) served(kind schema.GroupVersionKind, apiVersion string) findings {
	var f findings
	at, typed := field.NewPath("apiVersion"), workload.New(kind)
	if _, err := schema.ParseGroupVersion(apiVersion); err != nil {
		f.refuse(at, `Write GROUP/VERSION, such as "apps/v1".`, "this is not an API version")
	} else if old, ok := typed.(removable); ok {
		major, minor := old.APILifecycleRemoved()
		if removed := version.MajorMinor(uint(major), uint(minor)); c.Newest == nil && libraryVersion.AtLeast(removed) || c.Newest != nil && c.Newest.AtLeast(removed) {
			f.refuse(at, insteadOf(kind), "Kubernetes has not served %s in %s since %s", kind.Kind, apiVersion, removed)
			f[0].Refused = c.isAtLeast(uint(major), uint(minor))
		}
	} else if typed == nil && (scheme.Scheme.IsGroupRegistered(kind.Group) || !strings.Contains(kind.Group, ".")) {
		f.refuse(at, insteadOf(kind), "Kubernetes has no kind %s in %s", kind.Kind, apiVersion)
		// The library has dropped a few old versions, and a CRD may add a kind to a group that has a dot.
		f[0].Refused = c.isKnown() && c.isAtLeast(1, 26) && !strings.Contains(kind.Group, ".")
	}
	return f
}

// insteadOf names the most stable version that has a kind, however that was capitalized.
func insteadOf(kind schema.GroupVersionKind) string {
	var best schema.GroupVersionKind
	for known := range scheme.Scheme.AllKnownTypes() {
		if _, prerelease := workload.New(known).(removable); prerelease || !strings.EqualFold(known.Kind, kind.Kind) {
			continue
		}
		newer := kubeversion.CompareKubeAwareVersionStrings(known.Version, best.Version)
		if best.Empty() || newer > 0 || newer == 0 && known.Group < best.Group {
			best = known
		}
	}
	if best.Empty() {
		return "Correct apiVersion and kind, or remove the object."
	}
	return fmt.Sprintf("Use apiVersion %s and kind %s.", best.GroupVersion(), best.Kind)
}
