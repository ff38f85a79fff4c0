package cluster

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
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
		APIServers: found.APIServers, APIService: found.APIService, APIPorts: found.APIPorts, Nodes: found.Nodes, Pods: found.Pods, Cilium: found.Cilium,
	}
	if err := w.findServicesNearCoder(ctx, &s.Render.Site, client); err != nil {
		return err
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

// findServicesNearCoder reads the Services among which is the one that Coder's URL leads to.
func (w *Workspace) findServicesNearCoder(ctx context.Context, site *render.Site, client *kube.Client) error {
	found, err := kube.InParallel(ctx, site.CoderNamespaces, func(ctx context.Context, namespace string) ([]*corev1.Service, error) {
		return kube.List[corev1.Service](ctx, client, kube.Services.Key(namespace, ""), "")
	})
	if apierrors.IsForbidden(err) {
		w.Report.TellOperatorf("The provisioner may not list Services, so in the namespaces %s agents reach only the pods of Coder's, ingress-nginx's and Traefik's own Helm charts. "+
			"Upgrade provisionerd's Helm chart.", strings.Join(site.CoderNamespaces, ", "))
		return nil
	}
	site.ServicesNearCoder = slices.Concat(found...)
	return err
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
