package check

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

const (
	nameRemedy  = "Use lower-case letters, digits and hyphens."
	labelRemedy = "Shorten or change it, or put free text, such as an e-mail address, into an annotation."
)

// Object checks an object that is to be applied server-side. Of a custom resource it checks only the metadata.
func (c Cluster) Object(object *unstructured.Unstructured) []Finding {
	kind := object.GroupVersionKind()
	if found := c.served(kind, object.GetAPIVersion()); len(found) > 0 {
		return found
	}
	var f findings
	f.invalid(field.NewPath("metadata", "name"), object.GetName(), nameRule(kind)(object.GetName()), nameRemedy)
	if namespace := object.GetNamespace(); namespace != "" && ScopeOf(kind) == Namespaced {
		f.invalid(field.NewPath("metadata", "namespace"), namespace, validation.IsDNS1123Label(namespace), nameRemedy)
	}
	f.labels(field.NewPath("metadata"), metav1.ObjectMeta{Labels: object.GetLabels(), Annotations: object.GetAnnotations()})
	if hook := object.GetAnnotations()["helm.sh/hook"]; hook != "" {
		f.warn(field.NewPath("metadata", "annotations").Key("helm.sh/hook"), "Unless you want that, render the chart with helm template --no-hooks.",
			"Helm, or Terraform's helm_release, would run this only as a %.80q hook, but a workspace_manifest applies it at every start", hook)
	}
	if workload.New(kind) == nil {
		return f
	}
	f = append(f, Fields(object.Object, func() any { return workload.New(kind) }, c.isKnown())...)
	typed := workload.Typed(object)
	// Older API servers accept any template in a StatefulSet, and then refuse the pods.
	var unlisted findings
	if unlisted.choices(nil, reflect.ValueOf(typed)); kind.Kind == "StatefulSet" && !c.isAtLeast(1, 34) {
		unlisted = unlisted.asWarnings()
	}
	f = append(f, unlisted...)
	switch typed := typed.(type) {
	case *corev1.ConfigMap:
		f.keys(field.NewPath("data"), slices.Sorted(maps.Keys(typed.Data)))
		f.keys(field.NewPath("binaryData"), slices.Sorted(maps.Keys(typed.BinaryData)))
	case *corev1.Secret:
		f.keys(field.NewPath("data"), slices.Sorted(maps.Keys(typed.Data)))
		f.keys(field.NewPath("stringData"), slices.Sorted(maps.Keys(typed.StringData)))
	case *corev1.PersistentVolumeClaim:
		f.units(field.NewPath("spec", "resources", "requests"), typed.Spec.Resources.Requests)
	default:
		if pods, ok := workload.Of(typed); ok {
			f = append(f, c.workload(kind.Kind, pods)...)
		}
	}
	return f
}

// nameRule returns the loosest rule that any version of Kubernetes has for the names of a kind.
func nameRule(kind schema.GroupVersionKind) func(string) []string {
	switch kind.GroupKind().String() {
	case "Namespace", "Service":
		return validation.IsDNS1123Label
	case "Event", "IPAddress.networking.k8s.io", "LeaseCandidate.coordination.k8s.io":
		return content.IsPathSegmentName
	}
	switch kind.Group {
	case "rbac.authorization.k8s.io", "certificates.k8s.io", "policy", "apiregistration.k8s.io":
		return content.IsPathSegmentName
	}
	if kind.GroupKind().String() == "CSIDriver.storage.k8s.io" {
		return content.IsDNS1123SubdomainCaseless //nolint:staticcheck // It is kept for this very kind.
	}
	return validation.IsDNS1123Subdomain
}

func (f *findings) labels(path *field.Path, meta metav1.ObjectMeta) {
	// One at a time, since the library goes through a map in any order, and does not say which entry it means.
	for _, key := range slices.Sorted(maps.Keys(meta.Labels)) {
		f.add(metavalidation.ValidateLabels(map[string]string{key: meta.Labels[key]}, path.Child("labels").Key(key)), labelRemedy)
	}
	f.add(apivalidation.ValidateAnnotations(meta.Annotations, path.Child("annotations")), "Correct the key, or move large values into a ConfigMap.")
}

func (f *findings) keys(path *field.Path, keys []string) {
	for _, key := range keys {
		f.invalid(path.Key(key), key, validation.IsConfigMapKey(key), "Rename the key. A volume's items can mount it under any path.")
	}
}
