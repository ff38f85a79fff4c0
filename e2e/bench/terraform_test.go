package bench

import (
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

//go:embed testdata/terraform.tf
var terraformTemplate string

// costs holds each kind of job's median wall time and mean CPU time.
type costs struct{ wall, cpu map[string]time.Duration }

// cycle runs each job so many times, after once to warm up.
func cycle(t *scoped, env *harness.Env, pid int, source harness.Source, rounds int) costs {
	walls, c := map[string][]time.Duration{}, costs{map[string]time.Duration{}, map[string]time.Duration{}}
	for round := range rounds + 1 {
		measure := func(job string, run func() coder.Report) {
			before := cpu(t, pid)
			if wall := took(run()); round > 0 {
				walls[job] = append(walls[job], wall)
				c.wall[job] = median(walls[job])
				c.cpu[job] += (cpu(t, pid) - before) / time.Duration(rounds)
			}
		}
		var w *harness.Workspace
		measure("import", func() coder.Report {
			template := env.Push(t, source)
			w = template.Workspace(t)
			return template.Import
		})
		measure("create", func() coder.Report { return w.Start(t) })
		measure("stop", func() coder.Report { return w.Stop(t) })
		measure("start", func() coder.Report { return w.Start(t) })
	}
	return c
}

func BenchmarkAgainstTerraform(b *testing.B) {
	within(b, instantly(), func(t *scoped, env *harness.Env) {
		config, err := process.Output(t.Context(), env.Checkout.Path("e2e/compare"), nil, "go", "run", "./cmd/mirror", env.WriteFiles(t, nil), "kubernetes")
		require.NoError(t, err)
		builtIn := func(terraform string, changes map[string]string, source harness.Source, rounds int) costs {
			own := env.WithOwnCoder(t, coderd.Options{})
			return cycle(t, own, own.StartBuiltIn(t, terraform, changes).PID(), source, rounds)
		}
		stock := builtIn(harness.Terraform(t), map[string]string{
			"TF_CLI_CONFIG_FILE": config, "CHECKPOINT_DISABLE": "1", "KUBE_CONFIG_PATH": env.WriteKubeconfig(t, env.Host.Config),
		}, harness.Source{Files: map[string]string{"main.tf": terraformTemplate}}, 3)
		daemon := cycle(t, env, env.Daemon.PID(), harness.Minimal(), 30)
		dropIn := builtIn(env.InstallAsTerraform(t), nil, harness.Minimal().Set("provisioner_tag", "none"), 7)

		fmt.Printf("%-44s %10s %10s\n", "", "Terraform", "this")
		for _, job := range []string{"import", "create", "stop", "start"} {
			compare(job+", wall", stock.wall[job], daemon.wall[job])
			compare(job+", CPU", stock.cpu[job], daemon.cpu[job])
			compare(job+", wall, as terraform", stock.wall[job], dropIn.wall[job])
		}
	})
}

// BenchmarkRegistryModules copies the modules into the template, which leaves the downloads aside.
func BenchmarkRegistryModules(b *testing.B) {
	clone := os.Getenv("COMPARE_MODULES")
	require.NotEmpty(b, clone, "COMPARE_MODULES must name a clone of coder/registry")
	within(b, instantly(), func(t *scoped, env *harness.Env) {
		plain := env.Shipped(t, "vcluster")
		loaded := plain
		for _, name := range []string{"vscode-web", "git-clone", "dotfiles", "git-config", "personalize", "filebrowser", "coder-login", "jupyterlab", "vscode-desktop-core", "git-commit-signing"} {
			dir := os.DirFS(filepath.Join(clone, "registry/coder/modules", name))
			entries, err := fs.ReadDir(dir, ".")
			require.NoError(t, err)
			for _, entry := range entries {
				if data, err := fs.ReadFile(dir, entry.Name()); err == nil {
					loaded = loaded.With(name+"/"+entry.Name(), string(data))
				}
			}
			loaded = loaded.With(name+".tf", fmt.Sprintf("module %q {\ncount = data.coder_workspace.me.start_count\nsource = \"./%[1]s\"\nagent_id = coder_agent.main.id\n%s\n}\n", name, map[string]string{
				"vscode-web": "accept_license = true", "git-clone": `url = "https://example.com/a.git"`,
				"vscode-desktop-core": "protocol = \"vscode\"\ncoder_app_icon = \"a\"\ncoder_app_slug = \"a\"\ncoder_app_display_name = \"a\"\nconfig_dir = \"a\"",
			}[name]))
		}
		var with, without []time.Duration
		for range 31 {
			with, without = append(with, took(env.Push(t, loaded).Import)), append(without, took(env.Push(t, plain).Import))
		}
		compare("import with ten modules, and with none", median(with), median(without))
	})
}

// BenchmarkKubernetesTemplate imports Coder's own example, which lies in its Go module.
func BenchmarkKubernetesTemplate(b *testing.B) {
	within(b, instantly(), func(t *scoped, env *harness.Env) {
		module, err := process.Output(t.Context(), env.Checkout.Path("e2e"), nil, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/coder/coder/v2")
		require.NoError(t, err)
		example, err := os.ReadFile(filepath.Join(module, "examples/templates/kubernetes/main.tf"))
		require.NoError(t, err)
		config, err := process.Output(t.Context(), env.Checkout.Path("e2e/compare"), nil, "go", "run", "./cmd/mirror", env.WriteFiles(t, nil), "kubernetes")
		require.NoError(t, err)
		env.StartBuiltIn(t, harness.Terraform(t), map[string]string{"TF_CLI_CONFIG_FILE": config, "CHECKPOINT_DISABLE": "1"})
		imports := func(source harness.Source, rounds int) time.Duration {
			var walls []time.Duration
			for range rounds + 1 {
				walls = append(walls, took(env.Push(t, source).Import))
			}
			return median(walls[1:])
		}
		source := harness.Source{}.With("main.tf", string(example)).Set("namespace", "workspaces")
		compare("import, by Terraform and by this", imports(source, 5), imports(source.With("cluster.tf", `resource "workspace_cluster" "main" {}`).ForDaemon(), 31))
	})
}
