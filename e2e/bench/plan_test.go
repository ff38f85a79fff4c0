package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// BenchmarkPlan plans for 1,000 workspaces of the default template. A domain gives each of them new Helm values of its own.
func BenchmarkPlan(b *testing.B) {
	within(b, instantly(), func(t *scoped, env *harness.Env) {
		own := env.WithOwnCoder(t, coderd.Options{})
		own.StartDaemon(t, harness.DaemonOptions{Args: []string{"--concurrency=20"}})
		source := own.Shipped(t, "vcluster")
		template := own.Push(t, source)
		for range 10 {
			finish(t, burst(t, several(t, template, 100), harness.Start))
		}
		dir := own.WriteFiles(t, source.Files)
		for _, run := range []struct {
			outcome string
			args    []string
		}{
			{"ok", nil},
			{"restarts", []string{"--variable", "cluster_domain=example.com"}},
		} {
			began := time.Now()
			table := own.Command(t, append([]string{"plan", dir, "--template", template.Name}, run.args...)...)
			wall := time.Since(began).Round(100 * time.Millisecond)
			require.Contains(t, table, "Workspaces by outcome: "+run.outcome+" 1000.")
			fmt.Printf("plan for 1,000 workspaces whose outcome is %s: %s\n", run.outcome, wall)
		}
	})
}
