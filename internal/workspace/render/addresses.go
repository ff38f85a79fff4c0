package render

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// Network holds the addresses of the cluster whose nodes run the workspace's pods. Any of them may be unknown.
type Network kube.Network

// siteBits is the size of an IPv6 network that is taken for one site's, as a VPC's
// is on AWS. Unlike a node's own range, it also holds the nodes that are added
// later, and pods whose ranges the API does not tell.
const siteBits = 56

// vpcBits is the size of the largest IPv4 range that a VPC can have on AWS.
const vpcBits = 16

func prefixes(cidrs ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(cidrs))
	for i, cidr := range cidrs {
		parsed[i] = netip.MustParsePrefix(cidr)
	}
	return parsed
}

// metadataRanges hold the clouds' metadata services, and on some their resolver too.
func metadataRanges() []netip.Prefix {
	return prefixes("169.254.0.0/16", "fe80::/10", "168.63.129.16/32") // The last is Azure's.
}

func privateRanges() []netip.Prefix {
	return prefixes("10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
}

// internal returns all that is not the internet: what is never public, the
// cluster's own nodes and pods, and the ranges that the template adds.
func (n Network) internal(more []netip.Prefix) []netip.Prefix {
	own := slices.Clone(n.Pods)
	for _, node := range n.Nodes {
		own = append(own, hostPrefix(node))
	}
	for i, prefix := range own {
		if prefix.Addr().Is6() && prefix.Bits() > siteBits {
			own[i] = netip.PrefixFrom(prefix.Addr(), siteBits).Masked()
		}
	}
	return subtract(slices.Concat(privateRanges(), metadataRanges(), own, more), nil)
}

// podsOnly returns the ranges that hold nothing but pods. One that overlaps the
// nodes' network, as Calico's default pool often does, may hold their resolver.
func (n Network) podsOnly() []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(n.Pods), func(pods netip.Prefix) bool { return slices.ContainsFunc(n.Nodes, pods.Contains) })
}

// apiPorts returns the ports at which pods may find the API server.
func (n Network) apiPorts() []uint16 {
	ports := slices.Clone(n.APIPorts)
	if len(n.APIServers) == 0 {
		// Without its endpoints, the usual ones are a guess worth adding. 8443 is not, since admission webhooks use it.
		ports = append(ports, 443, 6443)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// apiServerNetworks returns the networks within which the API server may move.
func (n Network) apiServerNetworks() (networks []netip.Prefix) {
	for _, server := range n.APIServers {
		bits := siteBits
		if server.Addr().Is4() {
			bits = vpcBits
		}
		networks = append(networks, netip.PrefixFrom(server.Addr(), bits).Masked())
	}
	return networks
}

func hostPrefix(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

// subtract returns the fewest prefixes, in order, that cover from without taken.
func subtract(from, taken []netip.Prefix) []netip.Prefix {
	var set netipx.IPSetBuilder
	for _, prefix := range from {
		set.AddPrefix(prefix)
	}
	for _, prefix := range taken {
		set.RemovePrefix(prefix)
	}
	// The builder skips an invalid prefix, and its error only says so.
	rest, _ := set.IPSet()
	return rest.Prefixes()
}
