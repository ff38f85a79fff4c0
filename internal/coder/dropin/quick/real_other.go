//go:build !unix

package quick

import (
	"context"
	"os"
	"os/exec"
)

// handOver runs a child, as Windows cannot replace a process. The console sends
// an interrupt to the child itself, so the end of ctx must not kill it.
func handOver(ctx context.Context, terraform string, args []string) (int, error) {
	if err := countHandover(terraform); err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), terraform, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return exitCode(cmd.Run())
}
