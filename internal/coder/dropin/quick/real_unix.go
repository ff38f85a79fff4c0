//go:build unix

package quick

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// handOver replaces this process, so that streams, signals and the exit code
// are the real program's own.
func handOver(ctx context.Context, terraform string, args []string) (int, error) {
	// An interrupt that came already would be lost on the new program.
	if err := errors.Join(context.Cause(ctx), countHandover(terraform)); err != nil {
		return 0, err
	}
	return 0, fmt.Errorf("run %s: %w", terraform, syscall.Exec(terraform, append([]string{terraform}, args...), os.Environ()))
}
