package quick

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
)

const (
	realVariable = "PROVISIONERD_TERRAFORM"
	// depthVariable counts the hand-overs that led to a process. A script named
	// terraform that runs this program would otherwise be handed to without end.
	depthVariable = "PROVISIONERD_HANDOVERS"
	maxDepth      = 8
)

// ErrNoReal says that there is no real Terraform.
var ErrNoReal = errors.New("install Terraform or OpenTofu further along the PATH, or name it in " + realVariable)

// RunReal leaves a command to the real Terraform. If that takes over the process, it does not return.
func RunReal(ctx context.Context, args []string) (int, error) {
	terraform, err := findReal()
	if err != nil {
		return 0, err
	}
	return handOver(ctx, terraform, args)
}

// findReal returns the Terraform, or failing that the OpenTofu, that would run
// if this program were not installed.
func findReal() (string, error) {
	if named := os.Getenv(realVariable); named != "" {
		found, err := exec.LookPath(named)
		if err != nil {
			return "", fmt.Errorf("%s: %w", realVariable, err)
		}
		if IsProvisionerd(found) {
			return "", fmt.Errorf("%s names provisionerd itself; set it to the real Terraform or OpenTofu", realVariable)
		}
		return found, nil
	}
	for _, name := range []string{"terraform", "tofu"} {
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			// A relative entry would find a program that came with the template.
			if !filepath.IsAbs(dir) {
				continue
			}
			if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !IsProvisionerd(found) {
				return found, nil
			}
		}
	}
	return "", ErrNoReal
}

// IsProvisionerd knows a link, a copy and another release alike.
func IsProvisionerd(path string) bool {
	own, ok := debug.ReadBuildInfo()
	other, err := buildinfo.ReadFile(path)
	return ok && err == nil && other.Path == own.Path
}

// countHandover adds this hand-over to the process's environment.
func countHandover(terraform string) error {
	depth, _ := strconv.Atoi(os.Getenv(depthVariable))
	if depth >= maxDepth {
		return fmt.Errorf("%s runs provisionerd again; set %s to the real Terraform or OpenTofu", terraform, realVariable)
	}
	return os.Setenv(depthVariable, strconv.Itoa(depth+1))
}

// exitCode passes on how a child ended.
func exitCode(err error) (int, error) {
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		return exited.ExitCode(), nil
	}
	return 0, err
}
