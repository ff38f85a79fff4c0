package cluster

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/render"
)

// SurveyNetwork learns what the NetworkPolicies need of the cluster that enforces them.
func (w *Workspace) SurveyNetwork(ctx context.Context, s *Start, client *kube.Client) error {
	if !s.Spec.Cluster.Isolation.NetworkPolicy {
		return nil
	}
	found, err := client.Network(ctx)
	if err != nil {
		return err
	}
	s.Render.Site.Network = render.Network{
		APIServers: found.APIServers, APIPorts: found.APIPorts, Nodes: found.Nodes, Pods: found.Pods, Cilium: found.Cilium,
	}
	if len(found.Forbidden) == 0 {
		return nil
	}
	missing := strings.Join(found.Forbidden, ", ")
	switch {
	case w.Build.Kind.Confined() && len(found.APIServers) == 0:
		w.Report.Warnf("The API server's addresses are unknown, so the NetworkPolicy may keep kubectl in the workspace from it. "+
			"Add them to allow_cidrs, or have the operator grant the kubeconfig's user: %s.", missing)
	case !w.Store.Record.Ran():
		// Most clusters have no public addresses, so once is enough.
		w.Report.TellOperatorf("The provisioner cannot read all of the cluster's addresses, so the NetworkPolicy leaves open any node or pod that has a public one. "+
			"Grant it: %s.", missing)
	}
	return nil
}

const lookupTimeout = 2 * time.Second

// Lookup returns a host's addresses in order, or none.
func Lookup(ctx context.Context, host string) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil
	}
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}
