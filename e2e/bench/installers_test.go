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

// quickToEnd is for an agent that never connects: it cannot reach the stand-in for Coder.
func quickToEnd(t *scoped) harness.Source {
	return harness.Minimal().Insert(t, "workspace_pod.dev", "patch = yamlencode({ spec = { terminationGracePeriodSeconds = 1 } })")
}

// untilInstalled returns how long a build took to get the chart's objects into the cluster.
func untilInstalled(report coder.Report) (wall time.Duration) {
	for _, timing := range report.Timings {
		if timing.Resource == "control plane" {
			wall = timing.StartedAt.Sub(report.Queued)
		}
	}
	return wall
}

// templateFor returns a template whose builds go to a daemon that finds a setup.
func templateFor(t *scoped, env *harness.Env, setup harness.Setup, source harness.Source) *harness.Template {
	own, options := env.WithOwnCoder(t, coderd.Options{}), env.Finding(t, setup)
	options.Args = []string{"--concurrency=10"}
	own.StartDaemon(t, options)
	return own.Push(t, source)
}

// BenchmarkInstallers needs a real cluster with Cluster API, the vcluster provider and the CRD WorkspaceCluster.
func BenchmarkInstallers(b *testing.B) {
	within(b, harness.Options{ClusterOnly: true}, func(t *scoped, env *harness.Env) {
		setups := []harness.Setup{harness.WithProvider, harness.WithClusterAPI, harness.Bare}
		templates, all := map[string]*harness.Template{}, map[string][]time.Duration{}
		for _, setup := range setups {
			templates[setup.Name] = templateFor(t, env, setup, quickToEnd(t))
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
	})
}

// BenchmarkTenAtOnce needs the same cluster.
func BenchmarkTenAtOnce(b *testing.B) {
	within(b, harness.Options{ClusterOnly: true}, func(t *scoped, env *harness.Env) {
		// With the chart's own requests, ten clusters do not fit on two cores.
		small := quickToEnd(t).Insert(t, "workspace_cluster.main",
			`vcluster { values = "controlPlane: {statefulSet: {resources: {requests: {cpu: 50m}}}}" }`)
		for _, setup := range []harness.Setup{harness.WithProvider, harness.Bare} {
			workspaces := several(t, templateFor(t, env, setup, small), 10)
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
