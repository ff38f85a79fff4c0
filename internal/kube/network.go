package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// networkLifetime spares a large cluster one list of its nodes for each build.
	networkLifetime = time.Minute
)

// Network is what a cluster's API tells of its addresses.
type Network struct {
	// APIServers are the endpoints behind the Service "kubernetes".
	APIServers []netip.AddrPort
	// APIService holds that Service's own addresses.
	APIService []netip.AddrPort
	// APIPorts are the endpoints' ports, which may be known when their addresses are not.
	APIPorts []uint16
	Nodes    []netip.Addr
	// Pods are the ranges from which pods get their addresses. Not every network plugin publishes them.
	Pods []netip.Prefix
	// Cilium says that the network plugin is Cilium, or is built on it.
	Cilium bool
	// Forbidden names the rights for want of which something is missing here.
	Forbidden []string
}

type networkCache struct {
	mu      sync.Mutex
	network Network
	at      time.Time
}

// Network returns the cluster's addresses, as of at most a minute ago. Callers must not change the result.
func (c *Client) Network(ctx context.Context) (Network, error) {
	cache := &c.network
	cache.mu.Lock()
	network, fresh := cache.network, time.Since(cache.at) < networkLifetime
	cache.mu.Unlock()
	if fresh {
		return network, nil
	}
	network, err := c.readNetwork(ctx)
	if err == nil {
		cache.mu.Lock()
		cache.network, cache.at = network, time.Now()
		cache.mu.Unlock()
	}
	return network, err
}

func (c *Client) readNetwork(ctx context.Context) (Network, error) {
	var n Network
	for _, source := range []struct {
		right string
		read  func(context.Context, *Client) error
	}{
		{"get endpointslices.discovery.k8s.io kubernetes", n.readEndpoints},
		{"get services kubernetes", n.readService},
		{"get /api", n.readAdvertisedPort},
		{"list nodes", n.readNodes},
		{"list ippools.crd.projectcalico.org", n.readCalicoPools},
		{"get /apis", n.detectCilium},
	} {
		switch err := source.read(ctx, c); {
		case apierrors.IsForbidden(err):
			n.Forbidden = append(n.Forbidden, source.right)
		case err != nil && !errors.Is(err, ErrNotServed):
			return Network{}, err
		}
	}
	return n, nil
}

func (n *Network) readEndpoints(ctx context.Context, c *Client) error {
	slice, err := Get[discoveryv1.EndpointSlice](ctx, c, Key{discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), metav1.NamespaceDefault, "kubernetes"})
	if slice == nil {
		return err
	}
	for _, port := range slice.Ports {
		if port.Port == nil {
			continue
		}
		n.APIPorts = append(n.APIPorts, uint16(*port.Port))
		for _, endpoint := range slice.Endpoints {
			for _, text := range endpoint.Addresses {
				if address, err := netip.ParseAddr(text); err == nil {
					n.APIServers = append(n.APIServers, netip.AddrPortFrom(address, uint16(*port.Port)))
				}
			}
		}
	}
	return nil
}

func (n *Network) readService(ctx context.Context, c *Client) error {
	service, err := Get[corev1.Service](ctx, c, Services.Key(metav1.NamespaceDefault, "kubernetes"))
	if service == nil {
		return err
	}
	for _, port := range service.Spec.Ports {
		for _, text := range service.Spec.ClusterIPs {
			if address, err := netip.ParseAddr(text); err == nil {
				n.APIService = append(n.APIService, netip.AddrPortFrom(address, uint16(port.Port)))
			}
		}
	}
	return nil
}

// readAdvertisedPort asks the server itself, which answers every user. Behind a
// load balancer that port may not be the one that pods use, so it is second best.
func (n *Network) readAdvertisedPort(ctx context.Context, c *Client) error {
	if len(n.APIPorts) > 0 {
		return nil
	}
	var versions metav1.APIVersions
	if err := retry(ctx, func(ctx context.Context) error {
		result := c.rest.Get().AbsPath("/api").Do(ctx)
		if err := result.Error(); err != nil {
			return err
		}
		data, _ := result.Raw()
		return json.Unmarshal(data, &versions)
	}); err != nil {
		return &Error{Key{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("APIVersions")}, err}
	}
	for _, server := range versions.ServerAddressByClientCIDRs {
		_, text, _ := net.SplitHostPort(server.ServerAddress)
		if port, err := strconv.ParseUint(text, 10, 16); err == nil {
			n.APIPorts = append(n.APIPorts, uint16(port))
		}
	}
	return nil
}

func (n *Network) readNodes(ctx context.Context, c *Client) error {
	return Each(ctx, c, KindOf("v1", "Node").Key("", ""), func(node *corev1.Node) {
		for _, entry := range node.Status.Addresses {
			// The others are host names.
			if address, err := netip.ParseAddr(entry.Address); err == nil {
				n.Nodes = append(n.Nodes, address)
			}
		}
		n.addPods(node.Spec.PodCIDRs...)
	})
}

// readCalicoPools is needed because Calico ignores the nodes' podCIDRs.
func (n *Network) readCalicoPools(ctx context.Context, c *Client) error {
	type pool struct {
		Spec struct {
			CIDR        string   `json:"cidr"`
			Disabled    bool     `json:"disabled"`
			AllowedUses []string `json:"allowedUses"`
		} `json:"spec"`
	}
	return Each(ctx, c, KindOf("crd.projectcalico.org/v1", "IPPool").Key("", ""), func(p *pool) {
		// A disabled pool is also how Calico is told of a network outside the cluster.
		if uses := p.Spec.AllowedUses; !p.Spec.Disabled && (len(uses) == 0 || slices.Contains(uses, "Workload")) {
			n.addPods(p.Spec.CIDR)
		}
	})
}

func (n *Network) addPods(cidrs ...string) {
	for _, cidr := range cidrs {
		if prefix, err := netip.ParsePrefix(cidr); err == nil {
			n.Pods = append(n.Pods, prefix.Masked())
		}
	}
}

func (n *Network) detectCilium(ctx context.Context, c *Client) error {
	_, err := c.Discover(ctx, schema.GroupVersionKind{Group: "cilium.io", Version: "v2", Kind: "CiliumNode"})
	n.Cilium = err == nil
	return err
}

// IsOpenShift says whether the cluster admits pods by OpenShift's security context constraints.
func (c *Client) IsOpenShift(ctx context.Context) (bool, error) {
	_, err := c.Discover(ctx, schema.GroupVersionKind{Group: "security.openshift.io", Version: "v1", Kind: "SecurityContextConstraints"})
	if errors.Is(err, ErrNotServed) {
		return false, nil
	}
	return err == nil, err
}
