package render

import (
	_ "embed"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

//go:embed passwd.sh
var passwdScript string

// WithAssignedUser returns an agent's pod as OpenShift admits it. Its restricted-v2 fills in the user and the
// fsGroup from the namespace's range, and refuses any other. A pod that states its user is left as it is.
func (r Renderer) WithAssignedUser(pod spec.Pod) corev1.PodTemplateSpec {
	template, agent := *pod.Template.DeepCopy(), pod.Container()
	security := ptr.Deref(template.Spec.SecurityContext, corev1.PodSecurityContext{})
	if !r.Site.OpenShift || security.RunAsUser != nil || agent.SecurityContext != nil && agent.SecurityContext.RunAsUser != nil {
		return template
	}
	if pod.Written == nil && ptr.Deref(security.FSGroup, 0) == spec.VolumeGroup {
		template.Spec.SecurityContext.FSGroup = nil
	}
	const name = spec.PasswdContainer
	template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	template.Spec.InitContainers = slices.Insert(template.Spec.InitContainers, 0, corev1.Container{
		Name: name, Image: agent.Image, ImagePullPolicy: agent.ImagePullPolicy, Resources: agent.Resources, WorkingDir: "/" + name,
		// The kubelet would expand $(NAME).
		Command:      []string{"sh", "-c", strings.ReplaceAll("exec >passwd\n"+passwdScript, "$", "$$")},
		VolumeMounts: []corev1.VolumeMount{{Name: name, MountPath: "/" + name}},
	})
	for i := range template.Spec.Containers {
		if container := &template.Spec.Containers[i]; container.Name == agent.Name {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/passwd", SubPath: "passwd"})
		}
	}
	return template
}

// toOpenShiftDNS opens the way to OpenShift's resolvers, which have a namespace and a port of their own.
func (r Renderer) toOpenShiftDNS() []networkingv1.NetworkPolicyEgressRule {
	if !r.Site.OpenShift {
		return nil
	}
	return []networkingv1.NetworkPolicyEgressRule{{To: named("openshift-dns"), Ports: ports{port(corev1.ProtocolUDP, 5353), port(corev1.ProtocolTCP, 5353)}}}
}
