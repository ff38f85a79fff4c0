package workspace

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const controlPlanePolicy = "control-plane"

// resources builds a list from pairs of a name and a quantity.
func resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range slices.Chunk(pairs, 2) {
		list[corev1.ResourceName(pair[0])] = resource.MustParse(pair[1])
	}
	return list
}

func (r Renderer) quotas(namespace string) []*unstructured.Unstructured {
	isolation := r.Spec.Cluster.Isolation
	if !isolation.ResourceQuota {
		return nil
	}
	// Room for the control plane and the owner's own work, on top of which
	// come the template's pods and volumes.
	hard := resources("requests.cpu", "4", "requests.memory", "8Gi", "limits.memory", "20Gi", "requests.storage", "50Gi",
		"pods", "50", "services.loadbalancers", "0", "services.nodeports", "0")
	add := func(name corev1.ResourceName, quantity resource.Quantity) {
		sum := hard[name]
		sum.Add(quantity)
		hard[name] = sum
	}
	for _, pod := range r.Spec.Pods {
		for _, container := range pod.Template.Spec.Containers {
			// Kubernetes takes a limit for the request where there is none.
			requests := overlay(container.Resources.Limits, container.Resources.Requests)
			add(corev1.ResourceRequestsCPU, requests[corev1.ResourceCPU])
			add(corev1.ResourceRequestsMemory, requests[corev1.ResourceMemory])
			add(corev1.ResourceLimitsMemory, container.Resources.Limits[corev1.ResourceMemory])
		}
	}
	for _, volume := range slices.Concat(r.Spec.Volumes, r.KeptVolumes()) {
		add(corev1.ResourceRequestsStorage, volume.Size)
	}
	if expose := r.Spec.Cluster.Expose; expose != nil && expose.Type == LoadBalancer {
		hard = overlay(hard, resources("services.loadbalancers", "1", "services.nodeports", "1"))
	}
	return []*unstructured.Unstructured{
		Object("v1", "LimitRange", &corev1.LimitRange{ObjectMeta: r.meta(namespace, ClusterName), Spec: corev1.LimitRangeSpec{
			Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: isolation.DefaultLimits, DefaultRequest: isolation.DefaultRequests}},
		}}),
		Object("v1", "ResourceQuota", &corev1.ResourceQuota{ObjectMeta: r.meta(namespace, ClusterName), Spec: corev1.ResourceQuotaSpec{
			Hard: overlay(hard, isolation.Quota),
		}}),
	}
}

// KeptVolumes returns the volumes that have left the template.
func (r Renderer) KeptVolumes() []Volume {
	if r.Record == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Record.Volumes), func(v Volume) bool {
		_, wanted := findVolume(r.Spec.Volumes, v.Name)
		return wanted
	})
}

type (
	peers = []networkingv1.NetworkPolicyPeer
	ports = []networkingv1.NetworkPolicyPort
)

func port(protocol corev1.Protocol, number int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(number))}
}

func addresses(cidr string, except ...string) networkingv1.NetworkPolicyPeer {
	return networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: cidr, Except: except}}
}

func namespaces(key string, operator metav1.LabelSelectorOperator, values ...string) peers {
	return peers{{NamespaceSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}},
	}}}
}

func named(names ...string) peers {
	return namespaces(corev1.LabelMetadataName, metav1.LabelSelectorOpIn, names...)
}

func (r Renderer) networkPolicies(namespace string) []*unstructured.Unstructured {
	if !r.Spec.Cluster.Isolation.NetworkPolicy {
		return nil
	}
	policy := func(name string, spec networkingv1.NetworkPolicySpec) *unstructured.Unstructured {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress}
		return Object("networking.k8s.io/v1", "NetworkPolicy", &networkingv1.NetworkPolicy{ObjectMeta: r.meta(namespace, name), Spec: spec})
	}
	policies := []*unstructured.Unstructured{policy(ClusterName, r.everyPod())}
	if r.Build.Kind == KindVCluster {
		policies = append(policies, policy(controlPlanePolicy, r.controlPlane()))
	}
	return policies
}

// everyPod is the policy of all pods in the host namespace.
func (r Renderer) everyPod() networkingv1.NetworkPolicySpec {
	isolation := r.Spec.Cluster.Isolation
	trusted := peers{{PodSelector: &metav1.LabelSelector{}}}
	if len(isolation.AllowNamespaces) > 0 {
		trusted = append(trusted, named(isolation.AllowNamespaces...)...)
	}
	to := slices.Clone(trusted)
	if len(r.Site.CoderNamespaces) > 0 {
		to = append(to, named(r.Site.CoderNamespaces...)...)
	}
	if isolation.Internet {
		// Link-local addresses hold the clouds' metadata services.
		to = append(to,
			addresses("0.0.0.0/0", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16"),
			addresses("::/0", "fc00::/7", "fe80::/10"))
	}
	for _, prefix := range isolation.AllowCIDRs {
		to = append(to, addresses(prefix.String()))
	}
	egress := []networkingv1.NetworkPolicyEgressRule{
		{To: to},
		{To: named(metav1.NamespaceSystem), Ports: ports{port(corev1.ProtocolUDP, 53), port(corev1.ProtocolTCP, 53)}},
	}
	for _, target := range r.Site.Reachable {
		if address := target.Addr(); address.IsGlobalUnicast() {
			egress = append(egress, networkingv1.NetworkPolicyEgressRule{
				To:    peers{addresses(netip.PrefixFrom(address, address.BitLen()).String())},
				Ports: ports{port(corev1.ProtocolTCP, int32(target.Port()))},
			})
		}
	}
	return networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{{From: trusted}}, Egress: egress}
}

// controlPlane is what the control plane may do besides.
func (r Renderer) controlPlane() networkingv1.NetworkPolicySpec {
	// The controllers and the provisioner may be in any namespace but a workspace's.
	clients := namespaces(LabelWorkspaceID, metav1.LabelSelectorOpDoesNotExist)
	if r.Spec.Cluster.Expose != nil {
		clients = nil // everyone
	}
	return networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: ControlPlaneLabels()},
		Ingress:     []networkingv1.NetworkPolicyIngressRule{{From: clients, Ports: ports{port(corev1.ProtocolTCP, ControlPlanePort)}}},
		// The host's API server, by port alone: its addresses change, and Cilium
		// matches it with no ipBlock.
		Egress: []networkingv1.NetworkPolicyEgressRule{{Ports: ports{
			port(corev1.ProtocolTCP, 443), port(corev1.ProtocolTCP, 6443), port(corev1.ProtocolTCP, 8443),
		}}},
	}
}
