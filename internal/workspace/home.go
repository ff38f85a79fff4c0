package workspace

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/eval"
)

// Kind is a kind of cluster, named as its block is.
type Kind string

// The kinds of cluster.
const (
	// KindVCluster is a virtual cluster, made by Cluster API's vcluster provider.
	KindVCluster Kind = "vcluster"
	// KindClusterAPI is a cluster made by any other provider.
	KindClusterAPI Kind = "cluster_api"
	// KindExisting is a namespace in a cluster that was there before.
	KindExisting Kind = "existing"
	// KindImported is a namespace in a cluster that only its owner can reach.
	KindImported Kind = "imported"
)

// Confined says that the cluster is not the workspace's own, which has one namespace there.
func (k Kind) Confined() bool { return k == KindExisting || k == KindImported }

// Home says what a workspace's cluster is and where it is kept. It never changes.
type Home struct {
	Kind Kind `json:"kind,omitempty"`
	// Host names the management cluster, and is empty for the default one.
	Host string `json:"management_cluster,omitempty"`
	// Namespace is in the management cluster. An imported cluster has none.
	Namespace string `json:"namespace,omitempty"`
}

// Layout gives the names of one workspace's objects.
type Layout struct {
	WorkspaceID string
	Home
}

// Shared says that the host namespace was given by the operator, and holds more than this workspace.
func (l Layout) Shared() bool {
	return l.Namespace != "" && l.Namespace != HostNamespace(l.WorkspaceID)
}

// HostName returns the name of one of the provisioner's own objects on the host.
func (l Layout) HostName(name string) string {
	if l.Shared() {
		return name + "-" + l.WorkspaceID
	}
	return name
}

// ClusterName names the Cluster. Other providers name cloud resources after it, so there it is unique.
func (l Layout) ClusterName() string {
	if l.Kind == KindClusterAPI {
		return "coder-" + l.WorkspaceID
	}
	return ClusterName
}

// InnerNamespace holds the pods and volumes. In a cluster that is not the
// workspace's own it differs from the host namespace, since that cluster may be the host.
func (l Layout) InnerNamespace() string {
	if l.Kind.Confined() {
		return "workspace-" + l.WorkspaceID
	}
	return ownNamespace
}

// AccessNamespace holds the service account of the published kubeconfig.
func (l Layout) AccessNamespace() string {
	if l.Kind.Confined() {
		return l.InnerNamespace()
	}
	return "kube-system"
}

// DecodeHome returns the home that a template asks for, or the zero value if it has no cluster.
func DecodeHome(result *eval.Result, ctx Context) (Home, hcl.Diagnostics) {
	var diags hcl.Diagnostics
	clusters := bodiesOf(result, TypeCluster, clusterSchema(), ctx, &diags)
	if len(clusters) == 0 {
		return Home{}, nil
	}
	home := decodeHome(clusters[0], ctx)
	return home, diags
}

func decodeHome(b body, ctx Context) Home {
	home := Home{Host: b.text("management_cluster"), Namespace: HostNamespace(ctx.WorkspaceID)}
	for _, kind := range []Kind{KindVCluster, KindClusterAPI, KindExisting, KindImported} {
		if !b.block(string(kind)).present() {
			continue
		}
		if home.Kind != "" {
			b.invalid(string(kind), "A cluster is of one kind. Remove either this block or the %s block.", home.Kind)
		}
		home.Kind = cmp.Or(home.Kind, kind)
	}
	switch home.Kind = cmp.Or(home.Kind, KindVCluster); home.Kind {
	case KindImported:
		home.Namespace = ""
	case KindClusterAPI:
		if block := b.block("cluster_api"); block.text("namespace") != "" {
			home.Namespace = givenNamespace(block, "namespace", ctx.Policy)
		}
	}

	old := ctx.Record.Home
	switch {
	case old.Kind == "":
		if home.Host != "" && !slices.Contains(ctx.Policy.Hosts, home.Host) {
			b.invalid("management_cluster", "The operator has named no management cluster %q. Use one of %q, or ask for it to be added to --management-clusters.", home.Host, ctx.Policy.Hosts)
		}
		return home
	case old.Kind != home.Kind:
		b.fail(string(home.Kind), clusterAtRisk, "The workspace's data is in a cluster of the kind %s, and cannot move to one of the kind %s. Restore the block, or create a new workspace.", old.Kind, home.Kind)
	case old.Namespace != home.Namespace:
		b.block("cluster_api").fail("namespace", clusterAtRisk, "The workspace's cluster is in the namespace %s, and cannot move. Restore it, or create a new workspace.", old.Namespace)
	case old.Host != home.Host:
		b.warn("management_cluster", "Workspace stays where it is", "It was created in the management cluster %q, and does not move to %q.", cmp.Or(old.Host, "default"), cmp.Or(home.Host, "default"))
	}
	return old
}

func givenNamespace(b body, name string, policy Policy) string {
	namespace := b.text(name)
	if !slices.Contains(policy.GivenNamespaces, namespace) {
		b.invalid(name, "The operator has not given the namespace %q to templates. Use one of %q, or ask for it to be added to --given-namespaces.", namespace, policy.GivenNamespaces)
	}
	return namespace
}
