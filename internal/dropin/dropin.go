// Package dropin puts the engine behind Terraform's command line, for Coder's
// built-in provisioner. Every other template goes to the real Terraform.
package dropin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/engine"
)

const stateFile = "terraform.tfstate"

// Named tells whether a program was started under Terraform's name.
func Named(program string) bool {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") == "terraform"
}

// Run does what `terraform args...` asks in the current folder, and returns the
// exit code. If the real Terraform takes over the process, it does not return.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	code, err := dispatch(ctx, args, stdout)
	if err != nil {
		fmt.Fprintln(stderr, "Error:", err)
		return 1
	}
	return code
}

func dispatch(ctx context.Context, args []string, stdout io.Writer) (int, error) {
	if slices.Equal(args, []string{"version", "-json"}) {
		return version(ctx, stdout)
	}
	dir, command := ".", args
	if len(args) > 0 && strings.HasPrefix(args[0], "-chdir=") {
		dir, command = strings.TrimPrefix(args[0], "-chdir="), args[1:]
	}
	if len(command) > 0 && handlerFor(command[0]) != nil && isOurs(os.DirFS(dir)) {
		if err := os.Chdir(dir); err != nil {
			return 0, err
		}
		return serve(ctx, command[0], command[1:], stdout)
	}

	state, _ := os.ReadFile(filepath.Join(dir, stateFile))
	if engine.IsState(state) {
		return 0, errors.New("this workspace was built by provisionerd, and Terraform cannot take it over: its cluster and data would be lost track of. " +
			"Go back to a template version with a workspace_* resource, or create a new workspace")
	}
	terraform, err := findReal()
	if err != nil {
		return 0, err
	}
	return handOver(ctx, terraform, args)
}
