package harness

import (
	"os/exec"
	"path/filepath"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// BuiltIn is the name of the worker that StartBuiltIn starts.
const BuiltIn = "built-in"

// InstallAsTerraform returns the path of a copy of provisionerd that is named terraform.
func (e *Env) InstallAsTerraform(t T) string {
	t.Helper()
	dir := e.WriteFiles(t, nil)
	e.Command(t, "install-terraform", dir)
	return filepath.Join(dir, "terraform")
}

// Terraform finds the real Terraform, or else OpenTofu.
func Terraform(t T) string {
	t.Helper()
	if path, err := exec.LookPath("terraform"); err == nil {
		return path
	}
	return Tool(t, "tofu")
}

// StartBuiltIn runs Coder's real stock provisioner on a terraform program. Like a
// built-in one it takes the jobs that have no tags.
func (e *Env) StartBuiltIn(t T, terraform string, changes map[string]string) *Daemon {
	t.Helper()
	program, err := e.Checkout.Build(t.Context(), "e2e/compare/cmd/builtin")
	must(t, err)
	p, err := e.Scope.Start(process.Command{Name: uniqueName() + "-builtin", Args: []string{program, BuiltIn, terraform, e.WriteFiles(t, nil)}, Env: e.Environ(changes)})
	must(t, err)
	t.Cleanup(p.Kill)
	d := &Daemon{p}
	d.AwaitOutput(t, connected)
	return d
}
