package bench

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

//go:embed testdata/pod.tf
var plainPod string

// quiet is how long the machine gets to finish one measurement's work before the next.
const quiet = 5 * time.Second

// BenchmarkShell needs a real Coder whose built-in provisioners run provisionerd as their terraform, with the real
// Terraform behind it. It times `coder create` or `coder start`, and a `coder ssh` that follows it, in turns.
func BenchmarkShell(b *testing.B) {
	within(b, harness.Options{}, func(t *scoped, env *harness.Env) {
		server, ok := env.Coder.(*coder.Real)
		require.True(t, ok && server.BuiltIn, "this needs a real stack, and E2E_DAEMON=built-in")
		env.Host.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: plain-pods}}")
		cold := harness.Minimal().Insert(t, "workspace_pod.dev", `requests = { cpu = "250m", memory = "512Mi" }`)
		pod, cluster := env.Push(t, harness.Source{}.With("main.tf", plainPod)), env.Push(t, cold)
		spared := env.Push(t, cold.Insert(t, "workspace_cluster.main", "vcluster { spares = 1 }"))

		all := map[string][]time.Duration{}
		run := func(args ...string) {
			out, err := server.Command(t.Context(), args...)
			require.NoError(t, err, out)
		}
		toShell := func(what, name string, command ...string) {
			<-time.After(quiet)
			began := time.Now()
			run(append(command, name, "--yes")...)
			built := time.Since(began)
			run("ssh", name, "--", "true")
			all[what], all[what+", the build"] = append(all[what], time.Since(began)), append(all[what+", the build"], built)
			workspace, err := server.Workspace(t.Context(), name)
			require.NoError(t, err)
			timings, err := server.Client.WorkspaceBuildTimings(t.Context(), workspace.LatestBuild.ID)
			require.NoError(t, err)
			for _, timing := range timings.ProvisionerTimings {
				if step := what + ", " + timing.Resource; timing.Source == "kubernetes" {
					all[step] = append(all[step], timing.EndedAt.Sub(timing.StartedAt))
				}
			}
		}
		for round := range rounds {
			name := func(template *harness.Template) string { return fmt.Sprint(template.Name, "-", round) }
			for what, template := range map[string]*harness.Template{"pod": pod, "cluster": cluster} {
				toShell(what+" create", name(template), "create", "--template", template.Name)
				run("stop", name(template), "--yes")
				toShell(what+" start", name(template), "start")
				run("delete", name(template), "--yes")
			}
			env.Command(t, "spares", "fill", "--template", spared.Name)
			harness.Eventually(t, func(context.Context) error {
				if listed := env.Command(t, "spares", "list"); !strings.Contains(listed, "running") {
					<-time.After(time.Second)
					return errors.New(listed)
				}
				return nil
			})
			<-time.After(quiet)
			toShell("spare create", name(spared), "create", "--template", spared.Name)
			env.Command(t, "spares", "drain", "--template", spared.Name)
			run("delete", name(spared), "--yes")
		}
		compare("create from a spare, and a plain pod", median(all["spare create"]), median(all["pod create"]))
		compare("create cold, and a plain pod", median(all["cluster create"]), median(all["pod create"]))
		compare("start after a sleep, and a plain pod", median(all["cluster start"]), median(all["pod start"]))
		for _, what := range slices.Sorted(maps.Keys(all)) {
			fmt.Printf("%-44s %10s\n", what, median(all[what]).Round(10*time.Millisecond))
		}
	})
}
