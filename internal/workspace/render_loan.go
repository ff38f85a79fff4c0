package workspace

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// RaisedQuota returns a vcluster's ResourceQuota with room to run its agents, its DNS
// and some volumes several times more. It is nil if the workspace has no quota.
func (r Renderer) RaisedQuota(times int, volumes []Volume) *unstructured.Unstructured {
	objects := r.quotas(r.Build.Namespace)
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
	needs := []corev1.ResourceRequirements{{Requests: resources("cpu", "20m", "memory", "64Mi"), Limits: resources("cpu", "1", "memory", "170Mi")}}
	for _, pod := range r.Spec.Pods {
		for _, container := range slices.Concat(pod.Template.Spec.InitContainers, pod.Template.Spec.Containers) {
			needs = append(needs, container.Resources)
		}
	}
	isolation := r.Spec.Cluster.Isolation
	for _, need := range needs {
		for name, quantity := range overlay(isolation.DefaultRequests, need.Limits, need.Requests) {
			raise(quantity, name, "requests."+name)
		}
		for name, quantity := range overlay(isolation.DefaultLimits, need.Limits) {
			raise(quantity, "limits."+name)
		}
	}
	raise(*resource.NewQuantity(int64(len(r.Spec.Pods)+1), resource.DecimalSI), corev1.ResourcePods, "count/pods")
	for _, volume := range volumes {
		raise(volume.Size, corev1.ResourceRequestsStorage)
		raise(resource.MustParse("1"), corev1.ResourcePersistentVolumeClaims)
	}
	return Object("v1", "ResourceQuota", &quota)
}
