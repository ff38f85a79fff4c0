package tools

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// Release returns the path of provisionerd as built from a commit of the checkout's history, and caches it.
func Release(ctx context.Context, checkout process.Checkout, commit string) (string, error) {
	cache, err := cacheDir("provisionerd-" + commit)
	if err != nil {
		return "", err
	}
	unlock, err := process.Lock(cache)
	if err != nil {
		return "", err
	}
	defer unlock()
	if path := lookInBin(cache, "provisionerd"); path != "" {
		return path, nil
	}

	git, err := Find(ctx, io.Discard, "git")
	if err != nil {
		return "", err
	}
	if _, err := process.Output(ctx, string(checkout), nil, git, "cat-file", "-e", commit+"^{commit}"); err != nil {
		return "", fmt.Errorf("the history of %s lacks the released commit %s. Use a full clone, or run `git fetch --unshallow`: %w", checkout, commit, err)
	}
	scratch, err := os.MkdirTemp("", "provisionerd-release-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	// With an index of its own, git writes the commit's files and leaves the checkout as it is.
	index, source := []string{"GIT_INDEX_FILE=" + filepath.Join(scratch, "index")}, filepath.Join(scratch, "source")
	for _, args := range [][]string{{git, "read-tree", commit}, {git, "checkout-index", "--all", "--prefix=" + source + "/"}} {
		if _, err := process.Output(ctx, string(checkout), index, args...); err != nil {
			return "", err
		}
	}
	path := filepath.Join(cache, "provisionerd")
	return path, goBuild(ctx, source, path, "-ldflags=-w", "./cmd/provisionerd")
}
