package tools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// FromScript returns the path of the file that a shell script writes to $1. The file is cached until the script changes.
func FromScript(ctx context.Context, progress io.Writer, what, script string) (string, error) {
	cache, err := cacheDir(fmt.Sprintf("script-%.6x", sha256.Sum256([]byte(script))))
	if err != nil {
		return "", err
	}
	unlock, err := process.Lock(cache)
	if err != nil {
		return "", err
	}
	defer unlock()
	path, partial := filepath.Join(cache, "output"), filepath.Join(cache, "partial")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	fmt.Fprintf(progress, "Making %s (then cached)\n", what)
	if _, err := process.Output(ctx, cache, nil, "sh", "-c", script, "sh", partial); err != nil {
		return "", fmt.Errorf("make %s: %w", what, err)
	}
	return path, os.Rename(partial, path)
}
