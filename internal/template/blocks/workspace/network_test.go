package workspace_test

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/internal/cluster/kinds"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// An endpoint is one end of a flow: a pod if it has a namespace, and else just an address.
type endpoint struct {
	address         netip.Addr
	namespace       string
	labels          labels.Set
	namespaceLabels labels.Set
}

// policies decides flows as the NetworkPolicy API defines them, for a plugin
// whose ipBlocks match pods too. That is the case in which the most is open.
type policies []networkingv1.NetworkPolicy

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func (e endpoint) isAmong(peers []networkingv1.NetworkPolicyPeer, policyNamespace string) bool {
	holds := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(e.address) }
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		switch {
		case peer.IPBlock != nil:
			return holds(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, holds)
		case e.namespace == "", peer.PodSelector != nil && !selects(peer.PodSelector, e.labels):
			return false
		case peer.NamespaceSelector == nil:
			return e.namespace == policyNamespace
		}
		return selects(peer.NamespaceSelector, labels.Merge(e.namespaceLabels, labels.Set{"kubernetes.io/metadata.name": e.namespace}))
	})
}

// allow decides a flow to a port such as "TCP/443".
func (all policies) allow(from, to endpoint, port string) bool {
	opens := func(ports []networkingv1.NetworkPolicyPort) bool {
		return len(ports) == 0 || slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool {
			return string(*p.Protocol)+"/"+strconv.Itoa(p.Port.IntValue()) == port
		})
	}
	var egressIsolated, egress, ingressIsolated, ingress bool
	for _, p := range all {
		if from.namespace == p.Namespace && selects(&p.Spec.PodSelector, from.labels) && slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
			egressIsolated = true
			for _, rule := range p.Spec.Egress {
				egress = egress || opens(rule.Ports) && to.isAmong(rule.To, p.Namespace)
			}
		}
		if to.namespace == p.Namespace && selects(&p.Spec.PodSelector, to.labels) && slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			ingressIsolated = true
			for _, rule := range p.Spec.Ingress {
				ingress = ingress || opens(rule.Ports) && from.isAmong(rule.From, p.Namespace)
			}
		}
	}
	return (egress || !egressIsolated) && (ingress || !ingressIsolated)
}

func parseAll[T any](parse func(string) T, text string) []T {
	var all []T
	for field := range strings.FieldsSeq(text) {
		all = append(all, parse(field))
	}
	return all
}

func networkOf(apiServer, nodes, pods string) render.Network {
	server := netip.MustParseAddrPort(apiServer)
	return render.Network{
		APIServers: []netip.AddrPort{server}, APIService: []netip.AddrPort{netip.MustParseAddrPort("10.96.0.1:443")}, APIPorts: []uint16{server.Port()},
		Nodes: parseAll(netip.MustParseAddr, nodes), Pods: parseAll(netip.MustParsePrefix, pods),
	}
}

// A flowCase lists flows as "FROM TO PORT". An end is an address, or ROLE@ADDRESS for a pod.
// A role is a namespace, with an entry of podLabels after a slash.
type flowCase struct {
	cluster      string
	network      render.Network
	services     string
	open, closed []string
}

var podLabels = map[string]labels.Set{
	"coderd":    {"app.kubernetes.io/name": "coder"},
	"postgres":  {"app.kubernetes.io/name": "postgresql"},
	"terraform": {"app.kubernetes.io/name": "coder-workspace", "app.kubernetes.io/part-of": "coder", spec.LabelWorkspaceID: "another"},
	"lookalike": {"app.kubernetes.io/name": "coder", spec.LabelWorkspaceID: "another"},
	"nginx":     {"app.kubernetes.io/name": "ingress-nginx", "app.kubernetes.io/component": "controller"},
	"backend":   {"app.kubernetes.io/name": "ingress-nginx", "app.kubernetes.io/component": "default-backend"},
	"traefik":   {"app.kubernetes.io/name": "traefik"},
	"envoy":     {"app": "envoy"},
}

func (c flowCase) without(text string) flowCase {
	c.services = strings.Replace(c.services, text, "", 1)
	return c
}

func (c flowCase) check(t *testing.T, kind spec.Kind) {
	wanted, diags := startOf{files: clusterWith(c.cluster)}.decode(t)
	require.Empty(t, diags)
	layout := spec.Layout{WorkspaceID: testWorkspaceID, Home: wanted.Cluster.Home}
	layout.Kind = kind
	r := render.Renderer{Spec: wanted, Build: spec.Build{Layout: layout}, Site: render.Site{
		Network: c.network, CoderNamespaces: []string{"coder", "ingress"}, Reachable: parseAll(netip.MustParseAddrPort, "10.9.9.9:443 192.168.1.11:30443"),
	}}
	require.NoError(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(c.services, "\t", " ")), &r.Site.ServicesNearCoder))
	var rendered policies
	for _, object := range append(kinds.Of(kind).HostObjects(r), kinds.Of(kind).InnerObjects(r)...) {
		if object.GetKind() == "NetworkPolicy" {
			var policy networkingv1.NetworkPolicy
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &policy))
			rendered = append(rendered, policy)
		}
	}
	require.NotEmpty(t, rendered)
	own := rendered[0].Namespace
	end := func(text string) endpoint {
		role, address, isPod := strings.Cut(text, "@")
		if !isPod {
			return endpoint{address: netip.MustParseAddr(text)}
		}
		role, app, _ := strings.Cut(role, "/")
		e := endpoint{address: netip.MustParseAddr(address), namespace: role, labels: podLabels[app]}
		switch role {
		case "pod":
			e.namespace = own
		case "control-plane":
			e.namespace, e.labels = own, spec.ControlPlaneLabels()
		case "neighbour":
			e.namespaceLabels = spec.Labels("another workspace")
		}
		return e
	}
	for want, flows := range map[bool][]string{true: c.open, false: c.closed} {
		for _, flow := range flows {
			if kind == spec.KindExisting && strings.Contains(flow, "control-plane") {
				continue
			}
			parts := strings.Fields(flow)
			assert.Equal(t, want, rendered.allow(end(parts[0]), end(parts[1]), parts[2]), flow)
		}
	}
}

func TestFlows(t *testing.T) {
	t.Parallel()
	const (
		pod, controlPlane   = "pod@10.244.0.5 ", "control-plane@10.244.0.6 "
		pod6, controlPlane6 = "pod@2001:db8:0:101::5 ", "control-plane@2001:db8:0:101::6 "
	)
	private := networkOf("192.168.1.10:16443", "192.168.1.10 192.168.1.11", "10.244.0.0/24 10.244.1.0/24")
	cilium := private
	cilium.Cilium = true
	behindEnvoy := func(service string) flowCase {
		return flowCase{
			network: private, services: `[{metadata: {namespace: ingress}, ` + strings.Replace(service, "PORTS", `selector: {app: envoy}, ports: [
				{protocol: TCP, port: 443, nodePort: 30443, targetPort: 10443}, {protocol: TCP, port: 9901, nodePort: 30901, targetPort: 9901}]`, 1) + `}]`,
			open:   []string{pod + "ingress/envoy@10.244.1.7 TCP/10443"},
			closed: []string{pod + "ingress/envoy@10.244.1.7 TCP/9901", pod + "ingress/postgres@10.244.1.8 TCP/10443", pod + "coder/envoy@10.244.1.9 TCP/10443"},
		}
	}

	for name, c := range map[string]flowCase{
		"resolvers": {network: private, open: []string{
			pod + "kube-system@10.244.1.2 UDP/53",
			pod + "10.0.0.2 UDP/53", pod + "10.0.0.2 TCP/53", // a VPC's
			pod + "192.168.1.11 UDP/53",    // on the node
			pod + "10.96.0.10 UDP/53",      // NodeLocal DNSCache, on the Service's address
			pod + "169.254.20.10 UDP/53",   // and on its own
			pod + "169.254.169.254 UDP/53", // GKE's
			pod + "168.63.129.16 UDP/53",   // Azure's
			pod + "fd00:ec2::253 UDP/53",
			controlPlane + "169.254.20.10 UDP/53",
		}, closed: []string{
			pod + "kube-system@10.244.1.2 TCP/9153",
			pod + "10.0.0.2 TCP/80", pod + "10.0.0.2 UDP/123",
			pod + "192.168.1.11 TCP/10250",
			pod + "169.254.20.10 TCP/8080",
			pod + "169.254.169.254 TCP/80", pod + "169.254.169.254 TCP/443",
			pod + "168.63.129.16 TCP/80", pod + "168.63.129.16 TCP/32526",
			pod + "fd00:ec2::254 TCP/80", pod + "fe80::1 TCP/80",
			pod + "other@10.244.1.9 UDP/53",
			controlPlane + "169.254.169.254 TCP/443", controlPlane + "169.254.169.254 TCP/16443", controlPlane + "10.0.0.2 TCP/443",
		}},
		"private pods": {network: private, open: []string{
			pod + "pod@10.244.1.5 TCP/5432",
			pod + "control-plane@10.244.0.6 TCP/8443",
			pod + "coder/coderd@10.244.1.7 TCP/8080", pod + "10.9.9.9 TCP/443",
			pod + "203.0.113.7 TCP/22", pod + "2001:db8:ffff::1 TCP/443",
			"capi-system@10.244.1.8 control-plane@10.244.0.6 TCP/8443",
		}, closed: []string{
			pod + "other@10.244.1.9 TCP/80", pod + "10.9.9.9 TCP/22",
			"other@10.244.1.9 pod@10.244.0.5 TCP/80", "coder@10.244.1.7 pod@10.244.0.5 TCP/80",
			"neighbour@10.244.1.10 control-plane@10.244.0.6 TCP/8443",
			"203.0.113.7 control-plane@10.244.0.6 TCP/8443",
		}},
		"Coder's neighbours": {network: private, open: []string{
			pod + "coder/coderd@10.244.1.7 TCP/8080", pod + "coder/coderd@10.244.1.7 TCP/8443",
			pod + "ingress/nginx@10.244.1.8 TCP/80", pod + "ingress/nginx@10.244.1.8 TCP/443",
			pod + "ingress/traefik@10.244.1.8 TCP/8000", pod + "ingress/traefik@10.244.1.8 TCP/8443",
		}, closed: []string{
			pod + "coder/coderd@10.244.1.7 TCP/2112", pod + "coder/coderd@10.244.1.7 TCP/6060", // metrics and pprof
			pod + "coder/postgres@10.244.1.9 TCP/5432", controlPlane + "coder/postgres@10.244.1.9 TCP/5432",
			pod + "coder/terraform@10.244.1.9 TCP/8080", pod + "coder/lookalike@10.244.1.9 TCP/8080", pod + "other/coderd@10.244.1.9 TCP/8080",
			pod + "ingress/nginx@10.244.1.8 TCP/8443", controlPlane + "ingress/nginx@10.244.1.8 TCP/8443", // the admission webhook
			pod + "ingress/nginx@10.244.1.8 TCP/10254", pod + "ingress/backend@10.244.1.9 TCP/80",
			pod + "ingress/traefik@10.244.1.8 TCP/8080", pod + "ingress/traefik@10.244.1.8 TCP/9100", // the dashboard and metrics
			pod + "ingress/envoy@10.244.1.7 TCP/10443",
		}},
		"Coder's URL at a cluster IP":    behindEnvoy(`spec: {clusterIPs: [10.9.9.9], PORTS}`).without("nodePort: 30443,"),
		"Coder's URL at a load balancer": behindEnvoy(`spec: {PORTS}, status: {loadBalancer: {ingress: [{ip: 10.9.9.9}]}}`).without("nodePort: 30443,"),
		"Coder's URL at a node port":     behindEnvoy(`spec: {PORTS}`),
		"Services that are not Coder's way in": {network: private, services: `[
			{metadata: {namespace: coder}, spec: {clusterIPs: [10.9.9.8], selector: {app: envoy}, ports: [{protocol: TCP, port: 443, targetPort: 5432}]}},
			{metadata: {namespace: coder}, spec: {clusterIPs: [10.9.9.9], ports: [{protocol: TCP, port: 443, targetPort: 5432}]}}]`,
			closed: []string{pod + "coder/envoy@10.244.1.9 TCP/5432"}},
		"an API server on the port of HTTPS": {network: networkOf("10.1.2.3:443", "10.1.5.5", "10.1.128.0/17"),
			open:   []string{controlPlane + "10.1.2.3 TCP/443", controlPlane + "10.1.70.9 TCP/443"},
			closed: []string{controlPlane + "10.2.0.1 TCP/443", controlPlane + "172.16.0.1 TCP/443", controlPlane + "coder/terraform@10.1.130.9 TCP/443"}},
		"the API server": {network: private, open: []string{
			controlPlane + "192.168.1.10 TCP/16443", controlPlane + "10.96.0.1 TCP/443",
			controlPlane + "192.168.1.12 TCP/16443", // after it has moved
		}, closed: []string{
			controlPlane + "192.168.1.10 TCP/10250", controlPlane + "192.168.1.10 TCP/6443",
			controlPlane + "other@10.244.1.9 TCP/16443", controlPlane + "other@10.244.1.9 TCP/8443",
		}},
		"an API server that is a pod": {network: networkOf("10.244.1.3:7443", "192.168.1.10", "10.244.0.0/16"),
			open: []string{controlPlane + "other@10.244.1.3 TCP/7443"}, closed: []string{controlPlane + "other@10.244.1.4 TCP/7443"}},
		"Cilium": {network: cilium, open: []string{
			controlPlane + "other@10.244.1.9 TCP/16443", // No ipBlock would match this, and so none the API server.
		}, closed: []string{controlPlane + "192.168.1.10 TCP/443"}},
		"no rights to read addresses": {network: render.Network{APIPorts: []uint16{16443}}, open: []string{
			pod + "10.0.0.2 UDP/53", pod + "203.0.113.7 TCP/443",
			controlPlane + "192.168.1.10 TCP/16443", controlPlane + "192.168.1.10 TCP/443", controlPlane + "192.168.1.10 TCP/6443",
		}, closed: []string{pod + "other@10.244.1.9 TCP/80", controlPlane + "169.254.169.254 TCP/443", controlPlane + "ingress/nginx@10.244.1.8 TCP/8443"}},
		"a pool that overlaps the nodes' network": {network: networkOf("192.168.1.10:6443", "192.168.1.10", "192.168.0.0/16"),
			open: []string{pod + "192.168.1.1 UDP/53", controlPlane + "192.168.1.12 TCP/6443"}, closed: []string{pod + "192.168.1.1 TCP/80"}},

		"public IPv6 pods": {network: networkOf("[2001:db8:0:200::10]:6443", "2001:db8:0:200::10", "2001:db8:0:101::/64"), open: []string{
			pod6 + "pod@2001:db8:0:101::7 TCP/80", pod6 + "coder/coderd@2001:db8:0:101::8 TCP/8080", pod6 + "kube-system@2001:db8:0:101::2 UDP/53",
			pod6 + "2001:db8:0:200::53 UDP/53", // a resolver beside the nodes
			pod6 + "2001:db8:ffff::1 TCP/443",
			controlPlane6 + "2001:db8:0:200::10 TCP/6443",
		}, closed: []string{
			pod6 + "other@2001:db8:0:101::9 TCP/80", pod6 + "other@2001:db8:0:101::9 UDP/53",
			pod6 + "other@2001:db8:0:102::9 TCP/80", // on a node that came later
			pod6 + "2001:db8:0:200::10 TCP/10250", pod6 + "2001:db8:0:200::53 TCP/22",
			controlPlane6 + "other@2001:db8:0:101::9 TCP/6443",
		}},
		"IPv6 pods that share the nodes' subnets": {network: networkOf("[2001:db8:0:101::10]:443", "2001:db8:0:101::11", ""),
			open: []string{pod6 + "2001:db8:ffff::1 TCP/443"}, closed: []string{pod6 + "other@2001:db8:0:102:aaaa::9 TCP/80"}},
		"public IPv4 pods and nodes": {network: networkOf("192.0.2.10:6443", "192.0.2.10 192.0.2.11", "198.51.100.0/25 198.51.100.128/25"), open: []string{
			"pod@198.51.100.5 192.0.2.11 UDP/53", "pod@198.51.100.5 192.0.2.12 TCP/443", "pod@198.51.100.5 coder/coderd@198.51.100.7 TCP/8080",
		}, closed: []string{
			"pod@198.51.100.5 other@198.51.100.200 TCP/80", "pod@198.51.100.5 other@198.51.100.200 TCP/53", "pod@198.51.100.5 192.0.2.11 TCP/10250",
		}},

		"no internet": {cluster: "isolation { internet = false }", network: private,
			open:   []string{pod + "10.0.0.2 UDP/53", pod + "169.254.20.10 UDP/53", pod + "10.9.9.9 TCP/443"},
			closed: []string{pod + "203.0.113.7 TCP/443", pod + "203.0.113.7 TCP/53", controlPlane + "203.0.113.7 TCP/443", controlPlane + "203.0.113.7 TCP/16443"}},
		"ranges of the template": {
			cluster: `isolation {
				deny_cidrs       = ["203.0.113.0/24", "::/0"]
				allow_cidrs      = ["203.0.113.8/32", "10.1.0.0/16"]
				allow_namespaces = ["database"]
			}`, network: private,
			open:   []string{pod + "203.0.113.8 TCP/80", pod + "10.1.2.3 TCP/80", pod + "203.0.113.2 UDP/53", pod + "database@10.244.1.9 TCP/5432"},
			closed: []string{pod + "203.0.113.7 TCP/80", pod + "2001:db8:ffff::1 TCP/443", pod + "10.2.0.1 TCP/80"}},
		"exposed": {cluster: `expose { type = "load_balancer" }`, network: private,
			open: []string{"203.0.113.7 control-plane@10.244.0.6 TCP/8443"}, closed: []string{"203.0.113.7 control-plane@10.244.0.6 TCP/10250"}},
	} {
		for _, kind := range []spec.Kind{spec.KindVCluster, spec.KindExisting} {
			t.Run(name+"/"+string(kind), func(t *testing.T) { c.check(t, kind) })
		}
	}

	t.Run("only pods of an existing cluster reach its API server", func(t *testing.T) {
		toServer := []string{pod + "192.168.1.10 TCP/16443", pod + "10.96.0.1 TCP/443"}
		flowCase{network: private, open: toServer, closed: []string{pod + "192.168.1.11 TCP/16443"}}.check(t, spec.KindExisting)
		flowCase{network: private, closed: toServer}.check(t, spec.KindVCluster)
	})
}
