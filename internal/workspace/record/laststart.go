package record

import (
	"maps"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// LastStart is what the last completed start asked for. A start that fails may
// already have grown a volume or upgraded the cluster. Going back to these
// values is allowed all the same, so that the last good template still starts.
type LastStart struct {
	// Completed says that a start of this cluster has completed, so its owner has had access to it.
	Completed bool `json:"completed"`
	spec.Versions
	// Sizes holds the size of each volume, by its [spec.Volume.ID].
	Sizes map[string]resource.Quantity `json:"sizes,omitempty"`
}

// Started returns [Record.LastStart]. A record without one is taken to describe a completed start.
func (r Record) Started() LastStart {
	if r.LastStart != nil {
		return *r.LastStart
	}
	last := LastStart{Completed: r.Ran(), Sizes: map[string]resource.Quantity{}}
	if r.Ran() {
		last.Versions = spec.Versions{Kubernetes: r.ControlPlane.KubernetesVersion, Chart: r.ControlPlane.Chart.Version}
	}
	for _, volume := range r.Volumes {
		last.Sizes[volume.ID()] = volume.Size
	}
	return last
}

// CompleteStart records that a start of the wanted spec has completed.
func (r *Record) CompleteStart(wanted *spec.Spec) {
	sizes := spec.Overlay(r.Started().Sizes)
	for _, volume := range wanted.Volumes {
		sizes[volume.ID()] = volume.Size
	}
	maps.DeleteFunc(sizes, func(name string, _ resource.Quantity) bool {
		_, recorded := r.Volume(name)
		return !recorded
	})
	r.LastStart = &LastStart{Completed: true, Versions: wanted.Cluster.VCluster.Asked, Sizes: sizes}
	r.Recovered, r.Deleting = false, false
}
