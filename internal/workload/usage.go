package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Defaults are what a LimitRange gives to a container that states no request or no limit.
type Defaults struct{ Requests, Limits corev1.ResourceList }

// MissingLimits returns the limits that a container must state itself. Where it only
// requests more than the default limit, it would get that limit and be refused.
func (d Defaults) MissingLimits(resources corev1.ResourceRequirements) corev1.ResourceList {
	missing := corev1.ResourceList{}
	for name, fallback := range d.Limits {
		request := resources.Requests[name]
		if _, stated := resources.Limits[name]; !stated && request.Cmp(fallback) > 0 {
			missing[name] = request
		}
	}
	return missing
}

// Fit gives a pod's containers their [Defaults.MissingLimits].
func (d Defaults) Fit(pod *corev1.PodSpec) {
	for _, container := range containers(pod) {
		container.Resources.Limits = fill(container.Resources.Limits, d.MissingLimits(container.Resources))
	}
}

// FitObject is [Defaults.Fit] for a workload as it was written. It changes nothing else, and no other kind of object.
func (d Defaults) FitObject(object *unstructured.Unstructured) {
	if _, runsPods := Of(New(object.GroupVersionKind())); !runsPods {
		return
	}
	pods, ok := Of(Typed(object))
	if !ok {
		return
	}
	for list, typed := range map[string][]corev1.Container{"initContainers": pods.Template.Spec.InitContainers, "containers": pods.Template.Spec.Containers} {
		written, _, _ := unstructured.NestedFieldNoCopy(object.Object, slices.Concat(pods.Path, []string{"spec", list})...)
		for i, container := range typed {
			for name, limit := range d.MissingLimits(container.Resources) {
				// It has a request, so the path to its resources is there.
				resources := written.([]any)[i].(map[string]any)["resources"].(map[string]any)
				if resources["limits"] == nil {
					resources["limits"] = map[string]any{}
				}
				resources["limits"].(map[string]any)[string(name)] = limit.String()
			}
		}
	}
}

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

// OfObjects returns what the workloads and claims among some objects take.
func (d Defaults) OfObjects(objects []*unstructured.Unstructured) Usage {
	usage := Usage{}
	for _, object := range objects {
		empty := New(object.GroupVersionKind())
		_, isClaim := empty.(*corev1.PersistentVolumeClaim)
		if _, runsPods := Of(empty); !runsPods && !isClaim {
			continue
		}
		typed := Typed(object)
		if claim, ok := typed.(*corev1.PersistentVolumeClaim); ok {
			usage.Add(OfClaim(*claim.Spec.Resources.Requests.Storage()), 1)
		} else if pods, ok := Of(typed); ok {
			usage.Add(d.OfPods(pods), 1)
		}
	}
	return usage
}
