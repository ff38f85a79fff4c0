package spec

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ShutdownSeconds is the time that Coder gives a shutdown script by default.
const ShutdownSeconds = 300

// Made says whether a live pod was made from this revision of the block.
func (p Pod) Made(pod *corev1.Pod) bool {
	return pod.Labels[LabelPod] == p.Name && pod.Annotations[AnnotationRevision] == p.Template.Annotations[AnnotationRevision]
}

// Container returns the container that runs the agent.
func (p Pod) Container() corev1.Container {
	containers := p.Template.Spec.Containers
	return containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == AgentContainer })]
}

// Resources builds a list from pairs of a name and a quantity.
func Resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range slices.Chunk(pairs, 2) {
		list[corev1.ResourceName(pair[0])] = resource.MustParse(pair[1])
	}
	return list
}

// Overlay returns the union of maps, in which later ones win.
func Overlay[M ~map[K]V, K comparable, V any](layers ...M) M {
	merged := M{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}
