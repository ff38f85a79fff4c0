package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/source/gitops"
	"github.com/coder-vcluster/provisionerd/internal/workspace/lifecycle"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// A Cluster is a workspace's cluster, and how it fares.
type Cluster struct {
	Workspace
	Kind spec.Kind `json:"kind"`
	// Installer is empty unless the cluster is a vcluster.
	Installer         spec.Installer `json:"installer,omitempty"`
	State             cluster.State  `json:"state"`
	KubernetesVersion string         `json:"kubernetes_version"`
	Troubles          []string       `json:"troubles"`
	// Template is empty until the workspace is started by a release that records it.
	Template string `json:"template"`
	// Requests is nil for a cluster with nodes of its own, and for one that could not be read.
	Requests *workload.Requests `json:"requests"`
}

// List returns every workspace's cluster, by owner and name. With an error it
// returns those that it found. environ may name a netrc file for git.
func (e Scope) List(ctx context.Context, environ []string) ([]Cluster, error) {
	found, err := e.workspaces(ctx)
	refs := refs{environ: environ, asked: map[spec.Source]func() string{}}
	clusters := mapParallel(found, func(w Workspace) Cluster {
		seen := lifecycle.Inspect(ctx, e.Fleet[w.Host], w.layout(), w.own)
		cluster := Cluster{
			Workspace: w, Kind: seen.Record.Home.Kind, State: seen.State, Troubles: append([]string{}, seen.Troubles...),
			Template: seen.Record.Template, Requests: seen.Requests,
		}
		if cluster.Kind.Is().Virtual && seen.Record.ControlPlane != nil {
			cluster.Installer = cmp.Or(seen.Record.Installer, spec.InstallerProvider)
		}
		if seen.Record.ControlPlane != nil {
			cluster.KubernetesVersion = seen.Record.ControlPlane.KubernetesVersion
		}
		for _, address := range slices.Sorted(maps.Keys(seen.Record.Sources)) {
			if trouble := refs.check(ctx, seen.Record.Sources[address].Source); trouble != "" {
				cluster.Troubles = append(cluster.Troubles, address+": "+trouble)
			}
		}
		return cluster
	})
	return clusters, errors.Join(err, ctx.Err())
}

// refs asks about a revision once, however many workspaces have it.
type refs struct {
	environ []string
	mu      sync.Mutex
	asked   map[spec.Source]func() string
}

func (r *refs) check(ctx context.Context, source spec.Source) string {
	r.mu.Lock()
	if r.asked[source] == nil {
		r.asked[source] = sync.OnceValue(func() string {
			switch commit, err := gitops.Moved(ctx, source, r.environ); {
			case err != nil:
				return fmt.Sprintf("cannot tell whether its ref has moved: %v", err)
			case commit != "":
				return fmt.Sprintf("its ref has moved from %.12s to %.12s", source.Commit, commit)
			}
			return ""
		})
	}
	ask := r.asked[source]
	r.mu.Unlock()
	return ask()
}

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
