package workspace

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// decodePlacement reads a block's node_selector and toleration blocks.
func decodePlacement(b body) spec.Placement {
	placement := spec.Placement{NodeSelector: b.textMap("node_selector")}
	for _, key := range slices.Sorted(maps.Keys(placement.NodeSelector)) {
		b.valid("node_selector", key, content.IsLabelKey(key))
		b.valid("node_selector", placement.NodeSelector[key], content.IsLabelValue(placement.NodeSelector[key]))
	}
	for _, t := range b.blocks("toleration") {
		toleration := corev1.Toleration{
			Key:      t.text("key"),
			Operator: choice(t, "operator", corev1.TolerationOpEqual, corev1.TolerationOpExists),
			Value:    t.text("value"),
			Effect:   choice(t, "effect", "", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute),
		}
		if exists := toleration.Operator == corev1.TolerationOpExists; exists && toleration.Value != "" || !exists && toleration.Key == "" {
			t.invalid("operator", `"Equal" needs a key, and "Exists" takes no value.`)
		} else if toleration.Key != "" {
			t.valid("key", toleration.Key, content.IsLabelKey(toleration.Key))
			t.valid("value", toleration.Value, content.IsLabelValue(toleration.Value))
		}
		placement.Tolerations = append(placement.Tolerations, toleration)
	}
	return placement
}

// placeAgent keeps a pod on the nodes that can run its agent, and keeps autoscalers from moving it. What the pod states itself stays.
func placeAgent(template *corev1.PodTemplateSpec, cluster spec.Cluster, arch string) {
	// A vcluster's syncer places all of its pods.
	if !cluster.Kind.Is().Virtual {
		cluster.Placement.Place(&template.Spec)
	}
	if arch != "" {
		spec.Placement{NodeSelector: map[string]string{corev1.LabelArchStable: cmp.Or(map[string]string{"armv7": "arm"}[arch], arch)}}.Place(&template.Spec)
	}
	if !cluster.Evictable {
		template.Annotations = spec.Overlay(spec.StayAnnotations(), template.Annotations)
	}
}
