package lifecycle

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
)

// survey learns what rendering needs of the management cluster, and fails
// before the first write if an API is missing.
func (s *starter) survey(ctx context.Context) error {
	site, wanted := &s.Render.Site, s.Spec.Cluster
	site.CoderNamespaces = s.Host.Options.CoderNamespaces
	if wanted.Isolation.NetworkPolicy {
		for _, location := range append(s.Render.CoderURLs(), wanted.Proxy.HTTP, wanted.Proxy.HTTPS) {
			site.Reachable = append(site.Reachable, s.resolve(ctx, location)...)
		}
	}
	return s.cluster.Survey(ctx, &s.begun)
}

// resolve returns the addresses behind a URL, since a NetworkPolicy knows no names.
func (s *starter) resolve(ctx context.Context, location string) []netip.AddrPort {
	parsed, err := url.Parse(location)
	if err != nil || parsed.Hostname() == "" {
		return nil
	}
	port, err := strconv.ParseUint(cmp.Or(parsed.Port(), map[string]string{"http": "80"}[parsed.Scheme], "443"), 10, 16)
	if err != nil {
		return nil
	}
	addresses := cluster.Lookup(ctx, parsed.Hostname())
	if len(addresses) == 0 {
		s.Report.Warnf("The provisioner cannot resolve %s. If that is a private address, add it to allow_cidrs in the workspace_cluster's isolation block.", parsed.Hostname())
	}
	var targets []netip.AddrPort
	for _, address := range addresses {
		targets = append(targets, netip.AddrPortFrom(address, uint16(port)))
	}
	return targets
}
