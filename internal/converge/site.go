package converge

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

const lookupTimeout = 2 * time.Second

// survey learns what rendering needs of the management cluster, and fails
// before the first write if an API is missing.
func (s *starter) survey(ctx context.Context) error {
	site, cluster := &s.render.Site, s.spec.Cluster
	site.CoderNamespaces = s.host.options.CoderNamespaces
	if cluster.Isolation.NetworkPolicy {
		for _, location := range append(s.render.CoderURLs(), cluster.Proxy.HTTP, cluster.Proxy.HTTPS) {
			site.Reachable = append(site.Reachable, s.resolve(ctx, location)...)
		}
	}
	if s.build.Kind == workspace.KindVCluster {
		s.checkHostVersion(ctx)
		if err := s.surveyNetwork(ctx, s.client); err != nil {
			return err
		}
	}
	return s.cluster().survey(ctx, s)
}

func (s *starter) checkHostVersion(ctx context.Context) {
	vcluster := s.spec.Cluster.VCluster
	if !vcluster.BreaksOnNewerHosts() {
		return
	}
	// A version that cannot be read costs only the warning.
	version, _ := s.client.Version(ctx)
	if warning := vcluster.HostWarning(version); warning != "" {
		s.report.Warnf("%s", warning)
	}
}

// surveyNetwork learns what the NetworkPolicies need of the cluster that enforces them.
func (s *starter) surveyNetwork(ctx context.Context, client *kube.Client) error {
	if !s.spec.Cluster.Isolation.NetworkPolicy {
		return nil
	}
	found, err := client.Network(ctx)
	if err != nil {
		return err
	}
	s.render.Site.Network = workspace.Network{
		APIServers: found.APIServers, APIPorts: found.APIPorts, Nodes: found.Nodes, Pods: found.Pods, Cilium: found.Cilium,
	}
	if len(found.Forbidden) == 0 {
		return nil
	}
	missing := strings.Join(found.Forbidden, ", ")
	switch {
	case s.build.Kind == workspace.KindExisting && len(found.APIServers) == 0:
		s.report.Warnf("The API server's addresses are unknown, so the NetworkPolicy may keep kubectl in the workspace from it. "+
			"Add them to allow_cidrs, or have the operator grant the kubeconfig's user: %s.", missing)
	case !s.record.Ran():
		// Most clusters have no public addresses, so once is enough.
		s.report.Warnf("The provisioner cannot read all of the cluster's addresses, so the NetworkPolicy leaves open any node or pod that has a public one. "+
			"The operator should grant it: %s.", missing)
	}
	return nil
}

func (s *starter) surveyClusterAPI(ctx context.Context) error {
	version, err := s.clusterAPIVersion(ctx)
	if err == nil {
		s.render.Site.ClusterAPIVersion = version
		_, err = s.client.Discover(ctx, resourceSets(version).key("", "").GroupVersionKind)
	}
	return err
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
	addresses := lookup(ctx, parsed.Hostname())
	if len(addresses) == 0 {
		s.report.Warnf("The provisioner cannot resolve %s. If that is a private address, add it to allow_cidrs in the workspace_cluster's isolation block.", parsed.Hostname())
	}
	var targets []netip.AddrPort
	for _, address := range addresses {
		targets = append(targets, netip.AddrPortFrom(address, uint16(port)))
	}
	return targets
}

// findCoderServices learns where Coder is, if a vcluster's own DNS cannot say.
func (s *starter) findCoderServices(ctx context.Context) {
	found := map[string][]netip.Addr{}
	for _, location := range s.render.CoderURLs() {
		name := workspace.ServiceHost(location)
		if name == "" {
			continue
		}
		if found[name] = lookup(ctx, name); len(found[name]) == 0 {
			s.report.Warnf("Coder's URL names the Service %s, which neither the provisioner nor the workspace's own DNS can resolve. "+
				"Run the provisioner in the management cluster, or give Coder a URL that resolves everywhere.", name)
		}
	}
	s.render.Site.CoderServices = found
}

// lookup returns a host's addresses in order, or none.
func lookup(ctx context.Context, host string) []netip.Addr {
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

// checkExternalIPs asks the host, in a dry run, whether it would accept what
// only an admission policy can forbid.
func (s *starter) checkExternalIPs(ctx context.Context) {
	if s.spec.Cluster.Isolation.ExternalIPs {
		return
	}
	probe := workspace.Object("v1", "Service", &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "external-ips-probe", Labels: workspace.Labels(s.build.WorkspaceID)},
		Spec:       corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.1"}, Ports: []corev1.ServicePort{{Port: 443}}},
	})
	if _, err := s.client.Create(ctx, kube.KeyOf(probe), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err == nil {
		s.report.Warnf("The management cluster accepts Services with externalIPs, with which a workspace can intercept its traffic. The operator should install the admission policy of provisionerd's Helm chart.")
	}
}

// awaitLoadBalancer learns the address that must go into the certificate.
func (s *starter) awaitLoadBalancer(ctx context.Context) error {
	if expose := s.spec.Cluster.Expose; expose == nil || expose.Domain != "" {
		return nil
	}
	key := services.key(s.namespace, workspace.ExposeName)
	view := kube.Watch[corev1.Service](s.watcher, s.client, key, "")
	return s.await(ctx, s.watcher, "the load balancer's address", func() (outlook, error) {
		service := view.Get(key.Name)
		if service == nil {
			return outlook{}, nil
		}
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			if address := cmp.Or(ingress.Hostname, ingress.IP); address != "" {
				s.render.Site.LoadBalancerAddress = address
				return outlook{done: true}, nil
			}
		}
		reason := "it has no address yet"
		if event := latest(s.hostEvents.All(), service, "SyncLoadBalancerFailed", "AllocationFailed"); event != nil {
			reason = event.Reason + ": " + event.Message
		}
		return outlook{troubles: []trouble{newTrouble(report.Blocked, key.String(), reason, "Check that the management cluster provides load balancers.", forever)}}, nil
	})
}
