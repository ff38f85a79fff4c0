package snapshot

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// Choice narrows a snapshot or a restore. The zero value takes all.
type Choice struct {
	Namespaces []string
	// Claims lists those whose files to take, each as NAME or NAMESPACE/NAME.
	Claims                        []string
	NoFiles, NoObjects, NoSecrets bool
	// Exclude lists patterns of paths that are neither copied nor replaced.
	Exclude []string
	// WithLogins lets a restore bring logins and keys to another owner.
	WithLogins bool
}

func (c Choice) hasNamespace(name string) bool {
	return len(c.Namespaces) == 0 || slices.Contains(c.Namespaces, name)
}

func (c Choice) hasFiles(claim *kube.Object) bool {
	return !c.NoFiles && c.hasNamespace(claim.GetNamespace()) &&
		(len(c.Claims) == 0 || slices.Contains(c.Claims, claim.GetName()) || slices.Contains(c.Claims, nameOf(claim)))
}

// objects returns the chosen ones. A choice of namespaces brings the definitions of their
// custom objects, and the objects without a namespace that their Helm releases have.
func (c Choice) objects(all []*kube.Object) []*kube.Object {
	return slices.DeleteFunc(slices.Clone(all), func(object *kube.Object) bool {
		switch kind := object.GetKind(); {
		case c.NoObjects || c.NoSecrets && is(object, kube.Secrets):
			return true
		case object.GetNamespace() != "":
			return !c.hasNamespace(object.GetNamespace())
		case is(object, kube.Namespaces):
			return !c.hasNamespace(object.GetName())
		case c.hasNamespace(object.GetAnnotations()[releaseNamespace]):
			return false
		default:
			return kind != definitionKind || !slices.ContainsFunc(all, func(other *kube.Object) bool { return defines(object, other) && c.hasNamespace(other.GetNamespace()) })
		}
	})
}

// check refuses a name that matches nothing, since a misspelt one would silently leave data out.
func (c Choice) check(objects, claims []*kube.Object) error {
	for _, name := range c.Namespaces {
		if !slices.ContainsFunc(slices.Concat(objects, claims), func(object *kube.Object) bool {
			return object.GetNamespace() == name || is(object, kube.Namespaces) && object.GetName() == name
		}) {
			return fmt.Errorf("there is nothing in a namespace %q", name)
		}
	}
	var known []string
	for _, claim := range claims {
		if c.hasNamespace(claim.GetNamespace()) {
			known = append(known, nameOf(claim))
		}
	}
	for _, name := range c.Claims {
		if !slices.ContainsFunc(known, func(full string) bool { return full == name || strings.HasSuffix(full, "/"+name) }) {
			return fmt.Errorf("there is no claim %q with files; there are %q", name, known)
		}
	}
	return nil
}

const definitionKind = "CustomResourceDefinition"

func defines(definition, object *kube.Object) bool {
	kind := object.GroupVersionKind()
	return text(definition, "spec", "group") == kind.Group && text(definition, "spec", "names", "kind") == kind.Kind
}

func is(object *kube.Object, kind kube.Kind) bool {
	return object.GroupVersionKind().GroupKind() == kind.GroupVersionKind().GroupKind()
}

// text is empty for a field that is missing.
func text(object *kube.Object, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
