package spec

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

// Capabilities is all that code outside a kind's package and its block's decoder may know of a kind.
type Capabilities struct {
	// Virtual says that the control plane is a pod in the workspace's host namespace, and that the cluster's pods and PVCs are copied there.
	Virtual bool
	// Confined says that the cluster is not the workspace's own, which has one namespace there.
	Confined bool
	// OwnerApplied says that the provisioner cannot reach the cluster, so that its owner applies the objects.
	OwnerApplied bool
	// OnMachines says that a Cluster API provider gives the cluster machines, and add-ons for those.
	OnMachines bool
	// OnStop lists what a stop can do to the cluster. The first is the default.
	OnStop []OnStop
}

// Is returns a kind's capabilities. A kind that is not known yet has none.
func (k Kind) Is() Capabilities {
	switch k {
	case KindVCluster:
		return Capabilities{Virtual: true, OnStop: []OnStop{Sleep, Keep, Delete}}
	case KindClusterAPI:
		return Capabilities{OnMachines: true, OnStop: []OnStop{Keep, Delete}}
	case KindExisting:
		return Capabilities{Confined: true, OnStop: []OnStop{Keep}}
	case KindImported:
		return Capabilities{Confined: true, OwnerApplied: true, OnStop: []OnStop{Keep}}
	}
	return Capabilities{}
}
