package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

func (d Defaults) missing(_ *corev1.PodSpec, stated corev1.ResourceRequirements) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Limits: d.MissingLimits(stated)}
}

// Fit gives a pod's containers their [Defaults.MissingLimits].
func (d Defaults) Fit(pod *corev1.PodSpec) { amendment(d.missing).toPod(pod) }

// FitObject is [Defaults.Fit] for a workload as it was written. It changes nothing else, and no other kind of object.
func (d Defaults) FitObject(object *unstructured.Unstructured) { amendment(d.missing).toObject(object) }

// Room is a memory limit for containers that state none, in place of the default one.
type Room struct {
	Defaults Defaults
	Memory   resource.Quantity
}

func (r Room) missing(pod *corev1.PodSpec, stated corev1.ResourceRequirements) (added corev1.ResourceRequirements) {
	const memory = corev1.ResourceMemory
	// No container's limit may be above that of its whole pod.
	if _, limited := stated.Limits[memory]; limited || pod.Resources != nil {
		return added
	}
	request, requested := stated.Requests[memory]
	if !requested {
		// Kubernetes would take the limit for the request, and reserve all of it on a node.
		added.Requests = corev1.ResourceList{memory: r.Defaults.Requests[memory]}
	}
	largest := slices.MaxFunc([]resource.Quantity{r.Memory, r.Defaults.Limits[memory], request}, func(a, b resource.Quantity) int { return a.Cmp(b) })
	added.Limits = corev1.ResourceList{memory: largest}
	return added
}

// Give writes the limit into a pod's containers, and says whether any lacked one.
func (r Room) Give(pod *corev1.PodSpec) bool { return amendment(r.missing).toPod(pod) }

// GiveObject is [Room.Give] for a workload as it was written.
func (r Room) GiveObject(object *unstructured.Unstructured) bool {
	return amendment(r.missing).toObject(object)
}

// LacksMemoryLimit says whether a container of a pod states none.
func LacksMemoryLimit(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(containers(pod), func(c *corev1.Container) bool {
		_, stated := c.Resources.Limits[corev1.ResourceMemory]
		return !stated
	})
}

// An amendment returns what to add to the resources that one container of a pod states.
type amendment func(pod *corev1.PodSpec, stated corev1.ResourceRequirements) corev1.ResourceRequirements

func (amend amendment) toPod(pod *corev1.PodSpec) (changed bool) {
	for _, container := range containers(pod) {
		resources := &container.Resources
		added := amend(pod, *resources)
		resources.Requests, resources.Limits = fill(resources.Requests, added.Requests), fill(resources.Limits, added.Limits)
		changed = changed || len(added.Limits) > 0
	}
	return changed
}

func (amend amendment) toObject(object *unstructured.Unstructured) (changed bool) {
	pods, ok := OfObject(object)
	if !ok {
		return false
	}
	pod := &pods.Template.Spec
	for list, typed := range map[string][]corev1.Container{"initContainers": pod.InitContainers, "containers": pod.Containers} {
		written, _, _ := unstructured.NestedFieldNoCopy(object.Object, slices.Concat(pods.Path, []string{"spec", list})...)
		for i, container := range typed {
			fields, isMap := written.([]any)[i].(map[string]any)
			if !isMap {
				continue // The API server refuses a container that is null.
			}
			added := amend(pod, container.Resources)
			for field, amounts := range map[string]corev1.ResourceList{"requests": added.Requests, "limits": added.Limits} {
				for name, amount := range amounts {
					child(child(fields, "resources"), field)[string(name)], changed = amount.String(), true
				}
			}
		}
	}
	return changed
}

// child returns the map under a key, and makes it where it is absent or null.
func child(parent map[string]any, key string) map[string]any {
	found, ok := parent[key].(map[string]any)
	if !ok {
		found = map[string]any{}
		parent[key] = found
	}
	return found
}
