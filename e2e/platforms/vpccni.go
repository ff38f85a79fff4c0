// Package platforms holds the rules of platforms that cannot run here. Each YAML file is a profile to apply to a test cluster.
package platforms

import (
	"cmp"
	"embed"
	"net/netip"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
)

// Profiles holds the YAML files.
//
//go:embed *.yaml
var Profiles embed.FS

// entry is a range in a pod's firewall. Port 0 stands for all.
type entry struct {
	prefix netip.Prefix
	except []netip.Prefix
	ports  []int32
}

func (e entry) passesOn(address netip.Addr) bool {
	return e.prefix.Contains(address) && !slices.ContainsFunc(e.except, func(p netip.Prefix) bool { return p.Contains(address) })
}

// VPCCNIAllows says whether the network policy agent of the AWS VPC CNI lets a pod with these egress rules connect to a target.
// Kubernetes asks whether any rule allows it. That agent merges all rules into one table, in which the longest prefix decides.
func VPCCNIAllows(rules []networkingv1.NetworkPolicyEgressRule, target netip.AddrPort) bool {
	table := map[netip.Prefix]entry{}
	all := entriesOf(rules)
	for _, e := range all {
		if same, merges := table[e.prefix]; merges {
			e.ports, e.except = slices.Concat(e.ports, same.ports), slices.Concat(e.except, same.except)
		} else {
			for _, wider := range table {
				if wider.passesOn(e.prefix.Addr()) {
					e.ports = slices.Concat(e.ports, wider.ports)
				}
			}
		}
		table[e.prefix] = e
	}
	for _, e := range all {
		for _, prefix := range e.except {
			table[prefix] = entry{prefix: prefix, ports: table[prefix].ports}
		}
	}
	var longest entry
	for _, e := range table {
		if e.prefix.Contains(target.Addr()) && e.prefix.Bits() > longest.prefix.Bits() {
			longest = e
		}
	}
	return slices.Contains(longest.ports, 0) || slices.Contains(longest.ports, int32(target.Port()))
}

// entriesOf returns the rules' ipBlocks, the widest first.
func entriesOf(rules []networkingv1.NetworkPolicyEgressRule) (all []entry) {
	for _, rule := range rules {
		var ports []int32
		for _, port := range rule.Ports {
			ports = append(ports, port.Port.IntVal)
		}
		if len(ports) == 0 {
			ports = []int32{0}
		}
		for _, peer := range rule.To {
			if peer.IPBlock == nil {
				continue
			}
			e := entry{prefix: netip.MustParsePrefix(peer.IPBlock.CIDR), ports: ports}
			for _, text := range peer.IPBlock.Except {
				e.except = append(e.except, netip.MustParsePrefix(text))
			}
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b entry) int { return cmp.Compare(a.prefix.Bits(), b.prefix.Bits()) })
	return all
}
