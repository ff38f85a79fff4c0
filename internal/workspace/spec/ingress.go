package spec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// IngressesPath is the Helm value that has a vcluster copy its Ingresses to the management cluster.
const IngressesPath = "sync.toHost.ingresses.enabled"

// Ingresses is an ingresses block: how the Ingresses of a vcluster are published.
type Ingresses struct {
	Domain, Class string
	// Namespace is that of the ingress controller.
	Namespace string
	// Annotations lists those that a published Ingress may have.
	Annotations []string
}

// IngressSuffix returns how every host that a workspace publishes under a domain must end. It is within one
// label, for the sake of wildcard certificates, and comes from the id, since names can be changed and reused.
func IngressSuffix(workspaceID, domain string) string {
	return "-" + workspaceID[strings.LastIndex(workspaceID, "-")+1:] + "." + strings.ToLower(domain)
}

// ConfinesIngresses says that the provisioner decides which of the cluster's Ingresses are
// published. A template that syncs them through its Helm values decides that itself.
func (c Cluster) ConfinesIngresses() bool {
	return c.Kind.Is().Virtual && (c.Ingresses != nil || c.VCluster.Values.Get(IngressesPath) != true)
}

// KeepsServicesInternal says that the cluster's LoadBalancer and NodePort Services become
// ClusterIPs, which they do unless the template leaves room for real ones.
func (c Cluster) KeepsServicesInternal() bool {
	room := Overlay(c.Isolation.Headroom, c.Isolation.Quota)
	balancers, ports := room[corev1.ResourceServicesLoadBalancers], room[corev1.ResourceServicesNodePorts]
	return c.Kind.Is().Virtual && c.Isolation.ResourceQuota && balancers.IsZero() && ports.IsZero()
}
