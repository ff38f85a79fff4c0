package kube

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// FromTyped converts a typed object to what is sent to an API server.
func FromTyped(apiVersion, kind string, typed runtime.Object) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(document.Must(json.Marshal(typed)), &object.Object); err != nil {
		panic(err)
	}
	delete(object.Object, "status")
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	return object
}

// Custom builds an object whose Go type would be a dependency of its own.
func Custom(kind Kind, meta metav1.ObjectMeta, spec map[string]any) *unstructured.Unstructured {
	object := FromTyped(kind.GroupVersionKind().GroupVersion().String(), kind.Name(), &metav1.PartialObjectMetadata{ObjectMeta: meta})
	object.Object["spec"] = spec
	return object
}

// Describe names an object for a message, as in "Pod coder/dev".
func Describe(kind string, object metav1.Object) string {
	if object.GetNamespace() == "" {
		return kind + " " + object.GetName()
	}
	return kind + " " + object.GetNamespace() + "/" + object.GetName()
}

// IsReady says whether a pod is ready and is not being deleted. pod may be nil.
func IsReady(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// HasEnded says that a pod's containers have ended for good.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// KeysOf returns the key of each object.
func KeysOf(objects []*Object) []Key {
	keys := make([]Key, len(objects))
	for i, object := range objects {
		keys[i] = KeyOf(object)
	}
	return keys
}

// DefaultClassAnnotation marks the StorageClass of claims that name none.
const DefaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

// isDefaultClass says whether a StorageClass has [DefaultClassAnnotation], or its older form.
func isDefaultClass(class metav1.Object) bool {
	annotations := class.GetAnnotations()
	return annotations[DefaultClassAnnotation] == "true" || annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
}

// DefaultClass returns the StorageClass that Kubernetes gives a claim, or "". Of several defaults that is the newest, and then the first by name.
func DefaultClass(classes []*storagev1.StorageClass) string {
	defaults := slices.DeleteFunc(slices.Clone(classes), func(class *storagev1.StorageClass) bool { return !isDefaultClass(class) })
	if len(defaults) == 0 {
		return ""
	}
	return slices.MinFunc(defaults, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name
}
