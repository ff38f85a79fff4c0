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
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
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
	s.Render.Site.Network = render.Network(found)
	if err := w.findServicesNearCoder(ctx, &s.Render.Site, client); err != nil {
		return err
	}
	if len(found.Forbidden) == 0 {
		return nil
	}
	missing := strings.Join(found.Forbidden, ", ")
	switch {
	case w.Build.Kind.Is().Confined && len(found.APIServers) == 0:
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

// SurveyQuota counts the objects in the namespace that has the workspace's quota, so that the quota leaves
// room for what this start adds. The quota's own status lacks the kinds that an earlier release did not count.
func (w *Workspace) SurveyQuota(ctx context.Context, s *Start, client *kube.Client, namespace string) error {
	if !w.Existed || !s.Spec.Cluster.Isolation.ResourceQuota {
		return nil
	}
	kinds := []kube.Kind{kube.Secrets, kube.ConfigMaps, kube.Services}
	found, err := kube.InParallel(ctx, kinds, func(ctx context.Context, kind kube.Kind) ([]kube.Key, error) {
		keys, err := kube.ListKeys(ctx, client, kind.Key(namespace, ""), "")
		if apierrors.IsForbidden(err) {
			return nil, nil // The count matters only to a workspace that has filled its quota.
		}
		return keys, err
	})
	if err != nil {
		return err
	}
	s.Render.Site.Present = corev1.ResourceList{}
	for i, kind := range kinds {
		s.Render.Site.Present[workload.CountedAs(kind.GroupVersionKind().GroupKind())] = *resource.NewQuantity(int64(len(found[i])), resource.DecimalSI)
	}
	return nil
}
