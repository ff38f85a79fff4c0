package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"
)

func containers(pod *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// fill adds to a list the entries that it lacks. Of several sources, the first wins.
func fill(list corev1.ResourceList, sources ...corev1.ResourceList) corev1.ResourceList {
	for _, source := range sources {
		for name, quantity := range source {
			if _, has := list[name]; !has {
				if list == nil {
					list = corev1.ResourceList{}
				}
				list[name] = quantity
			}
		}
	}
	return list
}

// Usage is an amount of each thing that a ResourceQuota counts, by the quota's name for it.
type Usage corev1.ResourceList

// Add adds another usage some number of times.
func (u Usage) Add(other Usage, times int64) {
	for name, quantity := range other {
		sum, product := u[name].DeepCopy(), quantity.DeepCopy()
		product.Mul(times)
		sum.Add(product)
		u[name] = sum
	}
}

func one() resource.Quantity { return *resource.NewQuantity(1, resource.DecimalSI) }

// OfClaim returns what a claim of a size takes.
func OfClaim(size resource.Quantity) Usage {
	return Usage{corev1.ResourceRequestsStorage: size, corev1.ResourcePersistentVolumeClaims: one()}
}

// OfPod returns what one pod takes, once Kubernetes and the LimitRange have filled in what its containers leave out.
func (d Defaults) OfPod(spec corev1.PodSpec) Usage {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	d.Fit(&pod.Spec)
	for _, container := range containers(&pod.Spec) {
		resources := &container.Resources
		// Kubernetes takes a limit for the request, and a LimitRange its default limit for its default request.
		resources.Requests = fill(resources.Requests, resources.Limits, d.Requests, d.Limits)
		resources.Limits = fill(resources.Limits, d.Limits)
	}
	usage := Usage{corev1.ResourcePods: one(), "count/pods": one()}
	for name, quantity := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		usage[name], usage["requests."+name] = quantity, quantity
	}
	for name, quantity := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		usage["limits."+name] = quantity
	}
	for _, volume := range spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			usage.Add(OfClaim(*volume.Ephemeral.VolumeClaimTemplate.Spec.Resources.Requests.Storage()), 1)
		}
	}
	return usage
}

// OfPods returns what a group takes, with its claims and during an update.
func (d Defaults) OfPods(pods Pods) Usage {
	usage := Usage{}
	usage.Add(d.OfPod(pods.Template.Spec), pods.Count+pods.Surge)
	for _, claim := range pods.Claims {
		usage.Add(OfClaim(*claim.Spec.Resources.Requests.Storage()), pods.Count)
	}
	return usage
}

// Ingresses is a quota's name for the number of Ingresses.
const Ingresses corev1.ResourceName = "count/ingresses.networking.k8s.io"

// CountedAs returns the entry under which a workspace's quota counts the objects of a kind, or "".
func CountedAs(kind schema.GroupKind) corev1.ResourceName {
	return map[schema.GroupKind]corev1.ResourceName{
		{Kind: "Service"}: corev1.ResourceServices, {Kind: "Secret"}: corev1.ResourceSecrets, {Kind: "ConfigMap"}: corev1.ResourceConfigMaps,
		{Group: "networking.k8s.io", Kind: "Ingress"}: Ingresses,
	}[kind]
}

// OfObjects returns what some objects take.
func (d Defaults) OfObjects(objects []*unstructured.Unstructured) Usage {
	usage := Usage{}
	for _, object := range objects {
		if name := CountedAs(object.GroupVersionKind().GroupKind()); name != "" {
			usage.Add(Usage{name: one()}, 1)
		} else if pods, ok := OfObject(object); ok {
			usage.Add(d.OfPods(pods), 1)
		} else if _, isClaim := New(object.GroupVersionKind()).(*corev1.PersistentVolumeClaim); isClaim {
			if claim, ok := Typed(object).(*corev1.PersistentVolumeClaim); ok {
				usage.Add(OfClaim(*claim.Spec.Resources.Requests.Storage()), 1)
			}
		}
	}
	return usage
}

// Requests is what some pods and claims have reserved.
type Requests struct {
	MilliCPU     int64 `json:"cpu_millicores"`
	MemoryBytes  int64 `json:"memory_bytes"`
	StorageBytes int64 `json:"storage_bytes"`
}

// RequestsOf adds up live pods and claims as a ResourceQuota does: a pod that has ended counts for nothing.
func RequestsOf(pods []*corev1.Pod, claims []*corev1.PersistentVolumeClaim) (sum Requests) {
	for _, pod := range pods {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
			sum = sum.Plus(Requests{MilliCPU: requests.Cpu().ScaledValue(resource.Milli), MemoryBytes: requests.Memory().Value()})
		}
	}
	for _, claim := range claims {
		sum.StorageBytes += claim.Spec.Resources.Requests.Storage().Value()
	}
	return sum
}

// Plus returns the sum of two.
func (r Requests) Plus(other Requests) Requests {
	return Requests{r.MilliCPU + other.MilliCPU, r.MemoryBytes + other.MemoryBytes, r.StorageBytes + other.StorageBytes}
}
