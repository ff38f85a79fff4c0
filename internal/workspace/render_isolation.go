package workspace

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// resources builds a list from pairs of a name and a quantity.
func resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range slices.Chunk(pairs, 2) {
		list[corev1.ResourceName(pair[0])] = resource.MustParse(pair[1])
	}
	return list
}

func (r Renderer) quotas(namespace string) []*unstructured.Unstructured {
	isolation := r.Spec.Cluster.Isolation
	if !isolation.ResourceQuota {
		return nil
	}
	// Room for the control plane and the owner's own work, on top of which
	// come the template's pods and volumes.
	hard := resources("requests.cpu", "4", "requests.memory", "8Gi", "limits.memory", "20Gi", "requests.storage", "50Gi",
		"pods", "50", "services.loadbalancers", "0", "services.nodeports", "0")
	add := func(name corev1.ResourceName, quantity resource.Quantity) {
		sum := hard[name]
		sum.Add(quantity)
		hard[name] = sum
	}
	for _, pod := range r.Spec.Pods {
		for _, container := range pod.Template.Spec.Containers {
			// Kubernetes takes a limit for the request where there is none.
			requests := overlay(container.Resources.Limits, container.Resources.Requests)
			add(corev1.ResourceRequestsCPU, requests[corev1.ResourceCPU])
			add(corev1.ResourceRequestsMemory, requests[corev1.ResourceMemory])
			add(corev1.ResourceLimitsMemory, container.Resources.Limits[corev1.ResourceMemory])
		}
	}
	for _, volume := range slices.Concat(r.Spec.Volumes, r.KeptVolumes()) {
		add(corev1.ResourceRequestsStorage, volume.Size)
	}
	if expose := r.Spec.Cluster.Expose; expose != nil && expose.Type == LoadBalancer {
		hard = overlay(hard, resources("services.loadbalancers", "1", "services.nodeports", "1"))
	}
	return []*unstructured.Unstructured{
		Object("v1", "LimitRange", &corev1.LimitRange{ObjectMeta: r.meta(namespace, ClusterName), Spec: corev1.LimitRangeSpec{
			Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: isolation.DefaultLimits, DefaultRequest: isolation.DefaultRequests}},
		}}),
		Object("v1", "ResourceQuota", &corev1.ResourceQuota{ObjectMeta: r.meta(namespace, ClusterName), Spec: corev1.ResourceQuotaSpec{
			Hard: overlay(hard, isolation.Quota),
		}}),
	}
}

// KeptVolumes returns the volumes that have left the template.
func (r Renderer) KeptVolumes() []Volume {
	if r.Record == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Record.Volumes), func(v Volume) bool {
		_, wanted := findVolume(r.Spec.Volumes, v.Name)
		return wanted
	})
}
