package kube

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

const forbidden = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Forbidden", "code": 403}`

func TestNetworkIsReadAsFarAsRightsAllow(t *testing.T) {
	t.Parallel()
	const (
		endpoints = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
		nodes     = "/api/v1/nodes"
		service   = "/api/v1/namespaces/default/services/kubernetes"
	)
	serves := func(kind, name string, namespaced bool) string {
		return fmt.Sprintf(`{"resources": [{"kind": %q, "name": %q, "namespaced": %t}]}`, kind, name, namespaced)
	}
	plain := map[string]string{
		"/api":                      `{"serverAddressByClientCIDRs": [{"clientCIDR": "0.0.0.0/0", "serverAddress": "master.internal:7443"}]}`,
		"/api/v1":                   `{"resources": [{"kind": "Node", "name": "nodes"}, {"kind": "Service", "name": "services", "namespaced": true}]}`,
		service:                     `{"apiVersion": "v1", "kind": "Service", "spec": {"clusterIPs": ["10.96.0.1"], "ports": [{"port": 443}]}}`,
		"/apis/discovery.k8s.io/v1": serves("EndpointSlice", "endpointslices", true),
		endpoints: `{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "ports": [{"port": 16443}],
			"endpoints": [{"addresses": ["192.0.2.10"]}]}`,
		nodes: `{"apiVersion": "v1", "kind": "NodeList", "metadata": {"continue": "more"}, "items": [{"spec": {"podCIDRs": ["10.244.0.0/24"]},
			"status": {"addresses": [{"type": "Hostname", "address": "a"}, {"type": "ExternalIP", "address": "192.0.2.11"}]}}]}`,
		nodes + "more": `{"apiVersion": "v1", "kind": "NodeList", "items": [{"spec": {"podCIDRs": ["2001:db8::/64"]}}]}`,
	}
	known := Network{
		APIServers: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.10:16443")}, APIPorts: []uint16{16443},
		APIService: []netip.AddrPort{netip.MustParseAddrPort("10.96.0.1:443")},
		Nodes:      []netip.Addr{netip.MustParseAddr("192.0.2.11")},
		Pods:       []netip.Prefix{netip.MustParsePrefix("10.244.0.0/24"), netip.MustParsePrefix("2001:db8::/64")},
	}
	for name, c := range map[string]struct {
		answers map[string]string
		differs func(*Network)
	}{
		"all rights": {nil, func(*Network) {}},
		"none": {map[string]string{endpoints: forbidden, service: forbidden, nodes: forbidden}, func(n *Network) {
			*n = Network{APIPorts: []uint16{7443}, Forbidden: []string{"get endpointslices.discovery.k8s.io kubernetes", "get services kubernetes", "list nodes"}}
		}},
		"Cilium": {map[string]string{"/apis/cilium.io/v2": serves("CiliumNode", "ciliumnodes", false)}, func(n *Network) { n.Cilium = true }},
		"Calico": {map[string]string{
			"/apis/crd.projectcalico.org/v1": serves("IPPool", "ippools", false),
			"/apis/crd.projectcalico.org/v1/ippools": `{"apiVersion": "crd.projectcalico.org/v1", "kind": "IPPoolList", "items": [
				{"spec": {"cidr": "198.51.100.0/24", "allowedUses": ["Workload", "Tunnel"]}},
				{"spec": {"cidr": "10.0.0.0/8", "disabled": true}},
				{"spec": {"cidr": "203.0.113.0/24", "allowedUses": ["LoadBalancer"]}}]}`,
		}, func(n *Network) { n.Pods = append(n.Pods[:2:2], netip.MustParsePrefix("198.51.100.0/24")) }},
	} {
		t.Run(name, func(t *testing.T) {
			answers := maps.Clone(plain)
			maps.Copy(answers, c.answers)
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				w.Header().Set("Content-Type", "application/json")
				answer, ok := answers[r.URL.Path+r.URL.Query().Get("continue")]
				if !ok {
					w.WriteHeader(http.StatusNotFound)
				} else if answer == forbidden {
					w.WriteHeader(http.StatusForbidden)
				}
				_, _ = io.WriteString(w, answer)
			}))
			defer server.Close()
			client, err := New(&rest.Config{Host: server.URL})
			require.NoError(t, err)

			want := known
			c.differs(&want)
			got, err := client.Network(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, got)

			sent := requests.Load()
			got, err = client.Network(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, got)
			require.Equal(t, sent, requests.Load(), "the next build asks nothing")
		})
	}
}
