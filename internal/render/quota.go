package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

func (r Renderer) Quotas(namespace string) []*unstructured.Unstructured {
	isolation := r.Spec.Cluster.Isolation
	if !isolation.ResourceQuota {
		return nil
	}
	// Room for the control plane and the owner's own work, on top of which
	// come the template's pods and volumes.
	hard := spec.Resources("requests.cpu", "4", "requests.memory", "8Gi", "limits.memory", "20Gi", "requests.storage", "50Gi",
		"pods", "50", "services.loadbalancers", "0", "services.nodeports", "0")
	add := func(name corev1.ResourceName, quantity resource.Quantity) {
		sum := hard[name]
		sum.Add(quantity)
		hard[name] = sum
	}
	for _, pod := range r.Spec.Pods {
		for _, container := range pod.Template.Spec.Containers {
			// Kubernetes takes a limit for the request where there is none.
			requests := spec.Overlay(container.Resources.Limits, container.Resources.Requests)
			add(corev1.ResourceRequestsCPU, requests[corev1.ResourceCPU])
			add(corev1.ResourceRequestsMemory, requests[corev1.ResourceMemory])
			add(corev1.ResourceLimitsMemory, container.Resources.Limits[corev1.ResourceMemory])
		}
	}
	for _, volume := range slices.Concat(r.Spec.Volumes, r.KeptVolumes()) {
		add(corev1.ResourceRequestsStorage, volume.Size)
	}
	if expose := r.Spec.Cluster.Expose; expose != nil && expose.Type == spec.LoadBalancer {
		hard = spec.Overlay(hard, spec.Resources("services.loadbalancers", "1", "services.nodeports", "1"))
	}
	return []*unstructured.Unstructured{
		kube.FromTyped("v1", "LimitRange", &corev1.LimitRange{ObjectMeta: r.meta(namespace, spec.ClusterName), Spec: corev1.LimitRangeSpec{
			Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: isolation.DefaultLimits, DefaultRequest: isolation.DefaultRequests}},
		}}),
		kube.FromTyped("v1", "ResourceQuota", &corev1.ResourceQuota{ObjectMeta: r.meta(namespace, spec.ClusterName), Spec: corev1.ResourceQuotaSpec{
			Hard: spec.Overlay(hard, isolation.Quota),
		}}),
	}
}

// KeptVolumes returns the volumes that have left the template.
func (r Renderer) KeptVolumes() []spec.Volume {
	if r.Record == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Record.Volumes), func(v spec.Volume) bool {
		_, wanted := spec.FindVolume(r.Spec.Volumes, v.Name)
		return wanted
	})
}

// RaisedQuota returns a vcluster's ResourceQuota with room to run its agents, its DNS
// and some volumes several times more. It is nil if the workspace has no quota.
func (r Renderer) RaisedQuota(times int, volumes []spec.Volume) *unstructured.Unstructured {
	objects := r.Quotas(r.Build.Namespace)
	i := slices.IndexFunc(objects, func(object *unstructured.Unstructured) bool { return object.GetKind() == "ResourceQuota" })
	if i < 0 {
		return nil
	}
	var quota corev1.ResourceQuota
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, &quota); err != nil {
		panic(err)
	}
	raise := func(quantity resource.Quantity, names ...corev1.ResourceName) {
		for _, name := range names {
			if hard, limited := quota.Spec.Hard[name]; limited {
				for range times {
					hard.Add(quantity)
				}
				quota.Spec.Hard[name] = hard
			}
		}
	}
	// These are the chart's defaults for CoreDNS.
	needs := []corev1.ResourceRequirements{{Requests: spec.Resources("cpu", "20m", "memory", "64Mi"), Limits: spec.Resources("cpu", "1", "memory", "170Mi")}}
	for _, pod := range r.Spec.Pods {
		for _, container := range slices.Concat(pod.Template.Spec.InitContainers, pod.Template.Spec.Containers) {
			needs = append(needs, container.Resources)
		}
	}
	isolation := r.Spec.Cluster.Isolation
	for _, need := range needs {
		for name, quantity := range spec.Overlay(isolation.DefaultRequests, need.Limits, need.Requests) {
			raise(quantity, name, "requests."+name)
		}
		for name, quantity := range spec.Overlay(isolation.DefaultLimits, need.Limits) {
			raise(quantity, "limits."+name)
		}
	}
	raise(*resource.NewQuantity(int64(len(r.Spec.Pods)+1), resource.DecimalSI), corev1.ResourcePods, "count/pods")
	for _, volume := range volumes {
		raise(volume.Size, corev1.ResourceRequestsStorage)
		raise(resource.MustParse("1"), corev1.ResourcePersistentVolumeClaims)
	}
	return kube.FromTyped("v1", "ResourceQuota", &quota)
}
