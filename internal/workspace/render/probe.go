package render

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const probePort = "8080"

// Probe renders the objects with which `provisionerd doctor` tries NetworkPolicies.
type Probe struct {
	// ID stands in for a workspace's, since the provisioner may write only in workspaces' namespaces.
	ID string
	// Image has BusyBox.
	Image string
	// Lifetime ends the pods of a doctor that was killed.
	Lifetime time.Duration
	// Site holds the operator's placement, and labels and annotations for the namespace.
	Site      spec.Cluster
	OpenShift bool
}

func (p Probe) meta(name, role string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: spec.HostNamespace(p.ID), Name: name, Labels: spec.Overlay(spec.Labels(p.ID), map[string]string{spec.LabelProbe: role})}
}

// Namespace returns the namespace of all other objects.
func (p Probe) Namespace() *kube.Object {
	meta := p.meta(spec.HostNamespace(p.ID), "true")
	meta.Namespace, meta.Labels[spec.LabelPodSecurity] = "", spec.Baseline
	meta.Labels, meta.Annotations = spec.Overlay(p.Site.NamespaceLabels, meta.Labels), p.Site.NamespaceAnnotations
	return kube.FromTyped("v1", "Namespace", &corev1.Namespace{ObjectMeta: meta})
}

// Grant is [Grant] for the probe's namespace.
func (p Probe) Grant(role, user string) *kube.Object {
	return Grant(spec.Layout{Home: spec.Home{ClusterID: p.ID}}, role, user)
}

// Server returns a pod that answers HTTP, with no files to serve.
func (p Probe) Server() *kube.Object {
	return p.pod("server", corev1.Container{
		Command:      []string{"busybox", "httpd", "-f", "-p", probePort, "-h", "/empty"},
		VolumeMounts: []corev1.VolumeMount{{Name: "empty", MountPath: "/empty", ReadOnly: true}},
	}, corev1.Volume{Name: "empty", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
}

// Client returns a pod that is ready for as long as it can connect to the server at an address.
func (p Probe) Client(server string) *kube.Object {
	return p.pod("client", corev1.Container{
		Command: []string{"busybox", "sleep", "86400"},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"busybox", "nc", "-w", "1", server, probePort, "-e", "busybox", "true"}}},
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 2,
		},
	})
}

func (p Probe) pod(name string, container corev1.Container, volumes ...corev1.Volume) *kube.Object {
	container.Name, container.Image = name, p.Image
	container.Resources = corev1.ResourceRequirements{Requests: spec.Resources("cpu", "10m", "memory", "16Mi"), Limits: spec.Resources("memory", "64Mi")}
	container.SecurityContext = &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	pod := &corev1.Pod{ObjectMeta: p.meta(name, name), Spec: corev1.PodSpec{
		Containers: []corev1.Container{container}, Volumes: volumes,
		RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(p.Lifetime.Seconds())), TerminationGracePeriodSeconds: new(int64(1)),
		AutomountServiceAccountToken: new(false), NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(65534)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}}
	if p.Site.Placement.Place(&pod.Spec); p.OpenShift {
		pod.Spec.SecurityContext.RunAsUser = nil
	}
	return kube.FromTyped("v1", "Pod", pod)
}

// Denial returns the NetworkPolicy that closes the server's ingress, or the client's egress.
func (p Probe) Denial(direction networkingv1.PolicyType) *kube.Object {
	pod := map[networkingv1.PolicyType]string{networkingv1.PolicyTypeIngress: "server", networkingv1.PolicyTypeEgress: "client"}[direction]
	return kube.FromTyped("networking.k8s.io/v1", "NetworkPolicy", &networkingv1.NetworkPolicy{ObjectMeta: p.meta(pod, pod), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{spec.LabelProbe: pod}}, PolicyTypes: []networkingv1.PolicyType{direction},
	}})
}
