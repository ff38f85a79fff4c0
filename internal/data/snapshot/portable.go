package snapshot

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// portable returns an object without what its cluster has given it. The uid stays, for the objects that it owns.
func portable(live *kube.Object) *kube.Object {
	object := live.DeepCopy()
	remove := func(parent string, fields ...string) {
		for _, field := range fields {
			unstructured.RemoveNestedField(object.Object, append(strings.Split(parent, "."), field)...)
		}
	}
	remove("metadata", "resourceVersion", "creationTimestamp", "generation", "selfLink")
	remove("metadata.annotations", "deployment.kubernetes.io/revision", spec.AnnotationBuild)
	if group := object.GroupVersionKind().Group; !strings.Contains(group, ".") || object.GetKind() == definitionKind {
		delete(object.Object, "status")
	}
	switch {
	case is(object, kube.Services):
		if text(object, "spec", "clusterIP") != corev1.ClusterIPNone {
			remove("spec", "clusterIP", "clusterIPs")
		}
		remove("spec", "healthCheckNodePort", "ipFamilies")
		ports, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "ports")
		list, _ := ports.([]any)
		for _, port := range list {
			fields, _ := port.(map[string]any)
			delete(fields, "nodePort")
		}
	case is(object, kube.Claims):
		remove("spec", "volumeName", "dataSource", "dataSourceRef")
		annotations := object.GetAnnotations()
		maps.DeleteFunc(annotations, func(name, _ string) bool {
			return strings.HasPrefix(name, "pv.kubernetes.io/") || strings.HasPrefix(name, "volume.") || strings.HasPrefix(name, "vcluster.loft.sh/")
		})
		object.SetAnnotations(annotations)
	case is(object, kube.Pods):
		remove("spec", "nodeName", "ephemeralContainers", "priority")
	case is(object, kube.Jobs):
		if manual, _, _ := unstructured.NestedBool(object.Object, "spec", "manualSelector"); !manual {
			remove("spec", "selector")
			for _, labels := range []string{"metadata.labels", "spec.template.metadata.labels"} {
				remove(labels, "controller-uid", "batch.kubernetes.io/controller-uid")
			}
		}
	case isTokenSecret(object):
		delete(object.Object, "data")
		remove("metadata.annotations", corev1.ServiceAccountUIDKey)
	}
	if len(object.GetAnnotations()) == 0 {
		object.SetAnnotations(nil)
	}
	return object
}

// plainClaim returns a claim as a restore makes it where it is missing: the owner's, even if it was a volume of the template.
func plainClaim(live *kube.Object) *kube.Object {
	claim := portable(live)
	if isProvisioners(claim) {
		claim.SetLabels(nil)
		claim.SetAnnotations(nil)
	}
	claim.SetUID("")
	claim.SetOwnerReferences(nil)
	claim.SetManagedFields(nil)
	return claim
}
