package smoke

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// name is that of the test's pod, container, volume and mount.
const name = "smoke"

func small() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: spec.Resources("cpu", "10m", "memory", "16Mi"), Limits: spec.Resources("memory", "64Mi")}
}

// placed returns a pod that runs where the subject's first agent would.
func (t Test) placed() corev1.PodSpec {
	pod := corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1))}
	if len(t.Spec.Pods) > 0 {
		agent := t.Spec.Pods[0].Template.Spec
		pod.NodeSelector, pod.Tolerations, pod.RuntimeClassName = agent.NodeSelector, agent.Tolerations, agent.RuntimeClassName
		if agent.Affinity != nil {
			pod.Affinity = &corev1.Affinity{NodeAffinity: agent.Affinity.NodeAffinity}
		}
	}
	return pod
}

// pod stands in an agent's place, and so is delivered as an agent is.
func (t Test) pod() spec.Pod {
	pod := t.placed()
	pod.ServiceAccountName = name
	pod.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(spec.VolumeGroup))}
	pod.Volumes = []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
	pod.Containers = []corev1.Container{{
		Name: name, Image: t.Image, Resources: small(), VolumeMounts: []corev1.VolumeMount{{Name: name, MountPath: "/" + name}},
		Command: []string{"busybox", "sh", "-c", "trap exit TERM; busybox sleep 86400 & wait"},
	}}
	return spec.Pod{
		Address: "the test's pod", Name: name, ContainerName: name, OwnAccount: true, SecretName: name,
		Template: corev1.PodTemplateSpec{Spec: pod},
	}
}

// puller returns a pod that pulls all images and runs none of them, since no image has its command.
func (t Test) puller(namespace string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "images"}, Spec: t.placed()}
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	for i, image := range t.Images {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: "image-" + strconv.Itoa(i), Image: image, Command: []string{"/provisionerd-only-pulls"}, Resources: small(),
		})
	}
	return pod
}
