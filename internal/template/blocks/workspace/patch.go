package workspace

import (
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/template/check"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// applyPatch merges a workspace_pod's patch into its template, as kubectl patch would.
func applyPatch(b body, template *corev1.PodTemplateSpec) {
	const remedy = `Write a patch of a pod template, such as yamlencode({ spec = { nodeSelector = { disk = "ssd" } } }).`
	patch, err := b.mapping("patch")
	var merged map[string]any
	if err == nil {
		merged, err = merge(template, patch)
	}
	if err != nil {
		b.unreadable("patch", err, remedy)
		return
	}
	var patched corev1.PodTemplateSpec
	if errors.Join(workload.Decode(merged, &patched)) != nil {
		for _, f := range check.Fields(merged, func() any { return &corev1.PodTemplateSpec{} }, true) {
			b.invalid("patch", "In the patched pod template, %s", f)
		}
		return
	}
	if err := checkContainers(patched.Spec); err != nil {
		b.unreadable("patch", err, remedy)
		return
	}
	*template = patched
}

func merge(template *corev1.PodTemplateSpec, patch map[string]any) (merged map[string]any, err error) {
	text, err := strategicpatch.StrategicMergePatch(document.Must(json.Marshal(template)), document.Must(json.Marshal(patch)), template)
	if err != nil {
		return nil, err
	}
	err = utiljson.Unmarshal(text, &merged)
	return merged, err
}

func checkContainers(pod corev1.PodSpec) error {
	if !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == spec.AgentContainer }) {
		return errors.New("the patch removes the container " + spec.AgentContainer)
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if container.Image == "" && container.Name != spec.AgentContainer {
			return errors.New("the patch adds the container " + container.Name + " without an image; the agent's is named " + spec.AgentContainer)
		}
	}
	return nil
}
