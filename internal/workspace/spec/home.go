package spec

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

// Kind is a kind of cluster, named as its block is.
type Kind string

// The kinds of cluster.
const (
	// KindVCluster is a virtual cluster, whose pods run in the management cluster.
	KindVCluster Kind = "vcluster"
	// KindClusterAPI is a cluster made by a Cluster API provider.
	KindClusterAPI Kind = "cluster_api"
	// KindExisting is a namespace in a cluster that was there before.
	KindExisting Kind = "existing"
	// KindImported is a namespace in a cluster that only its owner can reach.
	KindImported Kind = "imported"

	// DefaultKind is that of a workspace_cluster with no block for its kind.
	DefaultKind = KindVCluster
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
	// SpareID is set if the cluster began as a spare. Its namespace is named after that id, and not after the workspace's.
	SpareID string `json:"spare_id,omitempty"`
}

// Managed says that the workspace has something in a management cluster. Otherwise
// the provisioner cannot reach its cluster, and Coder's state is all that is stored.
func (h Home) Managed() bool { return h.Namespace != "" }

// Layout gives the names of one workspace's objects.
type Layout struct {
	WorkspaceID string
	Home
}

// OwnNamespace returns the host namespace that the workspace has unless it was given one.
func (l Layout) OwnNamespace() string { return HostNamespace(cmp.Or(l.SpareID, l.WorkspaceID)) }

// IsSpare says that no workspace has taken the cluster yet.
func (l Layout) IsSpare() bool { return l.SpareID != "" && l.SpareID == l.WorkspaceID }

// InternalHost returns the name under which the management cluster knows the workspace's
// API server. The provider's own default, with ".svc", is not in the certificate (v0.2.2).
func (l Layout) InternalHost() string { return ClusterName + "." + l.OwnNamespace() }

// Shared says that the host namespace was given by the operator, and holds more than this workspace.
func (l Layout) Shared() bool {
	return l.Namespace != "" && l.Namespace != l.OwnNamespace()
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

// DeleteCommand returns the commands by which an owner deletes a volume's claim.
func (l Layout) DeleteCommand(volume Volume) string {
	namespace := l.Resolve(volume.Namespace)
	command := fmt.Sprintf("kubectl -n %s delete pvc %s", namespace, volume.Name)
	if l.Kind.Confined() {
		return command
	}
	return fmt.Sprintf("kubectl -n %s annotate pvc %s %s=true && %s", namespace, volume.Name, AnnotationAllowDelete, command)
}

// Owns says whether an object has the workspace's label, or that of the spare that it took.
func (l Layout) Owns(object metav1.Object) bool {
	id := object.GetLabels()[LabelWorkspaceID]
	return id == l.WorkspaceID || id != "" && id == l.SpareID
}

// CheckOwns returns [Layout.NotOwned] for an object that is not the workspace's.
func (l Layout) CheckOwns(name fmt.Stringer, object metav1.Object) error {
	if l.Owns(object) {
		return nil
	}
	return l.NotOwned(name)
}

// NotOwned returns the error for an object that is in the way, and is not the workspace's to change.
func (l Layout) NotOwned(name fmt.Stringer) error {
	return &report.Failure{
		Cause: report.Foreign, Object: name.String(),
		Reason: "it already exists and was not made for this workspace, so it is left as it is",
		Remedy: fmt.Sprintf("Remove or rename it, or hand it over with the label %s=%s.", LabelWorkspaceID, l.WorkspaceID),
	}
}

// Build identifies the build that objects are rendered for.
type Build struct {
	ID string
	Layout
	WorkspaceName string
	Owner         string
	OwnerID       string
	Template      string
	CoderURL      string
}
