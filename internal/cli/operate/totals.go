package operate

import (
	"maps"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// A Total is what a group of workspaces has reserved.
type Total struct {
	Name       string
	Workspaces int
	workload.Requests
}

// Totals groups clusters by a name of theirs, in the order of those names.
func Totals(clusters []Cluster, nameOf func(Cluster) string) (totals []Total) {
	byName := map[string]Total{}
	for _, cluster := range clusters {
		total := byName[nameOf(cluster)]
		total.Name, total.Workspaces = nameOf(cluster), total.Workspaces+1
		if cluster.Requests != nil {
			total.Requests = total.Plus(*cluster.Requests)
		}
		byName[total.Name] = total
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		totals = append(totals, byName[name])
	}
	return totals
}
