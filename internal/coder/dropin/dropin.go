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
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/coder/dropin/quick"
	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
)

const stateFile = "terraform.tfstate"

// Run does what `terraform args...` asks in the current folder, unless package quick has answered it
// already, and returns the exit code. If the real Terraform takes over the process, it does not return.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return quick.Conclude(stderr, func() (int, error) { return dispatch(ctx, args, stdout) })
}

func dispatch(ctx context.Context, args []string, stdout io.Writer) (int, error) {
	dir, command := ".", args
	if len(args) > 0 && strings.HasPrefix(args[0], "-chdir=") {
		dir, command = strings.TrimPrefix(args[0], "-chdir="), args[1:]
	}
	if len(command) > 0 && (handlerFor(command[0]) != nil || quick.IsQuestion(command[0])) && workspace.IsDeclaredIn(os.DirFS(dir)) {
		if err := os.Chdir(dir); err != nil {
			return 0, err
		}
		if quick.IsQuestion(command[0]) {
			return 0, quick.Show(command, stdout)
		}
		return serve(ctx, command[0], command[1:], stdout)
	}

	state, _ := os.ReadFile(filepath.Join(dir, stateFile))
	if engine.IsState(state) {
		return 0, errors.New("this workspace was built by provisionerd, and Terraform cannot take it over: its cluster and data would be lost track of. " +
			"Go back to a template version with a workspace_* resource, or create a new workspace")
	}
	code, err := quick.RunReal(ctx, args)
	if errors.Is(err, quick.ErrNoReal) {
		err = fmt.Errorf("this terraform is provisionerd, which serves only templates whose root module has one of the resources %s. For any other, %w", strings.Join(workspace.OwnTypes(), ", "), err)
	}
	return code, err
}
