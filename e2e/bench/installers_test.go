package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// untilInstalled returns how long a build took to get the chart's objects into the cluster.
func untilInstalled(report coder.Report) (wall time.Duration) {
	for _, timing := range report.Timings {
		if timing.Resource == "control plane" {
			wall = timing.StartedAt.Sub(report.Queued)
		}
	}
	return wall
}

// BenchmarkInstallers needs a real cluster with Cluster API, the vcluster provider and the CRD WorkspaceCluster.
func BenchmarkInstallers(b *testing.B) {
	within(b, harness.Options{ClusterOnly: true}, func(t *scoped, env *harness.Env) {
		setups := []harness.Setup{harness.WithProvider, harness.WithClusterAPI, harness.Bare}
		templates, all := map[string]*harness.Template{}, map[string][]time.Duration{}
		for _, setup := range setups {
			own, options := env.WithOwnCoder(t, coderd.Options{}), env.Finding(t, setup)
			options.Args = []string{"--concurrency=10"}
			own.StartDaemon(t, options)
			templates[setup.Name] = own.Push(t, quickToEnd(t))
		}
		for range 5 {
			for _, setup := range setups {
				w := templates[setup.Name].Workspace(t)
				all[setup.Name] = append(all[setup.Name], took(w.Start(t)))
				w.Delete(t)
			}
		}
		for _, setup := range setups {
			compare("create, "+setup.Name+" and provider", median(all[setup.Name]), median(all[harness.WithProvider.Name]))
			fmt.Println(all[setup.Name])
		}

		for _, setup := range []harness.Setup{harness.WithProvider, harness.Bare} {
			workspaces := several(t, templates[setup.Name], 10)
			var installs, walls []time.Duration
			for _, job := range burst(t, workspaces, harness.Start) {
				report := job.Succeed(t)
				installs, walls = append(installs, untilInstalled(report).Round(100*time.Millisecond)), append(walls, took(report).Round(time.Second))
			}
			fmt.Printf("ten at once, %s: installed after %v, running after %v\n", setup.Name, slices.Sorted(slices.Values(installs)), slices.Sorted(slices.Values(walls)))
			finish(t, burst(t, workspaces, harness.Delete))
		}
	})
}
