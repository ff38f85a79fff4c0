package check

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// The rules between a pod's fields are in k8s.io/kubernetes, which a module cannot import
// without replace directives. This file has those that templates break most often, and
// e2e/sandboxed/dryrun_test.go holds them against a real API server.

// AgentPod checks the template of a pod that must run for a start to succeed.
func (c Cluster) AgentPod(template *corev1.PodTemplateSpec) []Finding {
	var f findings
	f.pod(nil, workload.Deployment(template))
	f.choices(nil, reflect.ValueOf(template))
	return append(f, c.podSecurity(nil, template)...)
}

func (c Cluster) workload(kind string, pods workload.Pods) findings {
	var f findings
	var at *field.Path
	for _, step := range pods.Path {
		at = at.Child(step)
	}
	f.pod(at, pods)
	if kind == "StatefulSet" && !c.isAtLeast(1, 34) {
		// Older API servers accept any template here, and then refuse the pods.
		f = f.asWarnings()
	}
	f.selector(pods)
	f.duplicateVariables(at.Child("spec"), &pods.Template.Spec)
	insecure := c.podSecurity(at, pods.Template)
	if kind != "Pod" || !c.EnforcesAtCreate {
		insecure = insecure.asWarnings()
	}
	return append(f, insecure...)
}

func (f *findings) selector(pods workload.Pods) {
	if pods.Selector == nil {
		return
	}
	at := field.NewPath("spec", "selector")
	switch selector, err := metav1.LabelSelectorAsSelector(pods.Selector); {
	case err != nil:
		f.add(metavalidation.ValidateLabelSelector(pods.Selector, metavalidation.LabelSelectorValidationOptions{}, at), labelRemedy)
	case selector.Empty():
		f.refuse(at, "Add matchLabels, with the labels of the pod template.", "a selector is required")
	case !selector.Matches(labels.Set(pods.Template.Labels)):
		f.refuse(at, "Give both the same labels.", "it does not match the labels of the pod template")
	}
}

// duplicateVariables finds variables of which only the last counts.
func (f *findings) duplicateVariables(at *field.Path, pod *corev1.PodSpec) {
	for path, container := range containersOf(at, pod) {
		seen := map[string]bool{}
		for i, variable := range container.Env {
			if seen[variable.Name] {
				f.warn(path.Child("env").Index(i), "Remove one of them.", "the variable %.80q is set twice", variable.Name)
			}
			seen[variable.Name] = true
		}
	}
}

func containersOf(at *field.Path, pod *corev1.PodSpec) func(yield func(*field.Path, corev1.Container) bool) {
	return func(yield func(*field.Path, corev1.Container) bool) {
		for i, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			path := at.Child("initContainers").Index(i)
			if i >= len(pod.InitContainers) {
				path = at.Child("containers").Index(i - len(pod.InitContainers))
			}
			if !yield(path, container) {
				return
			}
		}
	}
}

func (f *findings) pod(at *field.Path, pods workload.Pods) {
	if at != nil || len(pods.RestartPolicies) == 1 {
		// A Pod's own metadata has been checked as that of any object.
		f.labels(at.Child("metadata"), pods.Template.ObjectMeta)
	}
	pod := &pods.Template.Spec
	at = at.Child("spec")
	policy := pod.RestartPolicy
	if policy == "" {
		policy = corev1.RestartPolicyAlways
	}
	if !slices.Contains(pods.RestartPolicies, policy) {
		f.refuse(at.Child("restartPolicy"), "Use "+orList(pods.RestartPolicies)+".", "these pods cannot have the policy %.80q", policy)
	}
	for _, key := range slices.Sorted(maps.Keys(pod.NodeSelector)) {
		f.add(metavalidation.ValidateLabels(map[string]string{key: pod.NodeSelector[key]}, at.Child("nodeSelector").Key(key)), "Write it as the nodes' label is written.")
	}
	if len(pod.Containers) == 0 {
		f.refuse(at.Child("containers"), "Add one, or check the indentation.", "a pod needs a container")
	}
	volumes := f.volumes(at.Child("volumes"), pod.Volumes)
	for _, claim := range pods.Claims {
		volumes[claim.Name] = true
	}
	names := map[string]bool{}
	for path, container := range containersOf(at, pod) {
		f.uniqueName(path.Child("name"), container.Name, names)
		f.container(path, container, volumes)
	}
}

func orList[T ~string](values []T) string {
	var texts []string
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return strings.Join(texts, " or ")
}

func (f *findings) uniqueName(at *field.Path, name string, taken map[string]bool) {
	f.invalid(at, name, validation.IsDNS1123Label(name), nameRemedy)
	if taken[name] {
		f.refuse(at, "Give each its own name.", "the name %.80q is used twice", name)
	}
	taken[name] = true
}

func (f *findings) volumes(at *field.Path, volumes []corev1.Volume) (names map[string]bool) {
	names = map[string]bool{}
	for i, volume := range volumes {
		at := at.Index(i)
		f.uniqueName(at.Child("name"), volume.Name, names)
		if source := volume.Secret; source != nil {
			f.modes(at.Child("secret"), source.DefaultMode, source.Items)
		}
		if source := volume.ConfigMap; source != nil {
			f.modes(at.Child("configMap"), source.DefaultMode, source.Items)
		}
		if source := volume.Projected; source != nil {
			f.modes(at.Child("projected"), source.DefaultMode, nil)
		}
		if source := volume.DownwardAPI; source != nil {
			f.modes(at.Child("downwardAPI"), source.DefaultMode, nil)
		}
	}
	return names
}

func (f *findings) modes(at *field.Path, defaultMode *int32, items []corev1.KeyToPath) {
	check := func(at *field.Path, mode *int32) {
		if mode != nil && (*mode < 0 || *mode > 0o777) {
			f.refuse(at, `Write an octal mode as 0644 in YAML, and as parseint("644", 8) in HCL.`, "the decimal number %d is not a file mode", *mode)
		}
	}
	check(at.Child("defaultMode"), defaultMode)
	for i, item := range items {
		check(at.Child("items").Index(i).Child("mode"), item.Mode)
	}
}

func (f *findings) container(at *field.Path, container corev1.Container, volumes map[string]bool) {
	if container.Image == "" {
		f.refuse(at.Child("image"), "Add one.", "a container needs an image")
	}
	f.resources(at.Child("resources"), container.Resources)
	for i, port := range container.Ports {
		at := at.Child("ports").Index(i)
		if problems := validation.IsValidPortNum(int(port.ContainerPort)); len(problems) > 0 {
			f.refuse(at.Child("containerPort"), "Write the port that the program listens on.", "%s", problems[0])
		}
		if port.Name != "" {
			f.invalid(at.Child("name"), port.Name, validation.IsValidPortName(port.Name), "Use at most 15 lower-case letters, digits and hyphens.")
		}
	}
	for i, variable := range container.Env {
		f.invalid(at.Child("env").Index(i).Child("name"), variable.Name, validation.IsRelaxedEnvVarName(variable.Name), "Write the name and the value as two fields.")
	}
	mounted := map[string]bool{}
	for i, mount := range container.VolumeMounts {
		at := at.Child("volumeMounts").Index(i)
		if !volumes[mount.Name] {
			f.refuse(at.Child("name"), "Add it to the pod's volumes, or correct the name.", "the pod has no volume %.80q", mount.Name)
		}
		if mount.MountPath == "" || mounted[mount.MountPath] {
			f.refuse(at.Child("mountPath"), "Give each mount its own path.", "the path is missing or already mounted")
		}
		mounted[mount.MountPath] = true
		if path.IsAbs(mount.SubPath) || slices.Contains(strings.Split(mount.SubPath, "/"), "..") {
			f.refuse(at.Child("subPath"), "Write a relative path inside the volume.", "the path leads out of the volume")
		}
	}
}
