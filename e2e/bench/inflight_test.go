package bench

import (
	"fmt"
	"testing"

	"github.com/coder/coder/v2/codersdk"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// burst begins a build of each workspace at once.
func burst(t *scoped, workspaces []*harness.Workspace, transition codersdk.WorkspaceTransition) (jobs []*harness.Job) {
	for _, w := range workspaces {
		jobs = append(jobs, w.Begin(t, transition))
	}
	return jobs
}

func finish(t *scoped, jobs []*harness.Job) {
	for _, job := range jobs {
		job.Succeed(t)
	}
}

func several(t *scoped, template *harness.Template, count int) (workspaces []*harness.Workspace) {
	for range count {
		workspaces = append(workspaces, template.Workspace(t))
	}
	return workspaces
}

func BenchmarkHundredInFlight(b *testing.B) {
	within(b, instantly(), func(t *scoped, env *harness.Env) {
		own := env.WithOwnCoder(t, coderd.Options{})
		daemon := own.StartDaemon(t, harness.DaemonOptions{Args: []string{"--concurrency=100"}})
		template := own.Push(t, own.Shipped(t, "vcluster"))
		idle := mebibytes(t, daemon.PID(), "VmRSS")
		release := env.Sandbox.Instant.Hold()
		jobs := burst(t, several(t, template, 100), harness.Start)
		for _, job := range jobs {
			job.AwaitLog(t, "Waiting for the agent's pod")
		}
		release()
		finish(t, jobs)
		fmt.Printf("100 workers: %.0f MiB idle, and at most %.0f MiB with a build each; %.0f MiB of either is the program's file\n",
			idle, mebibytes(t, daemon.PID(), "VmHWM"), mebibytes(t, daemon.PID(), "RssFile"))
	})
}
