// Package tools finds the programs that the tests run, and puts those that
// the machine lacks into the user's cache.
package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// Find returns the path of a program. It takes one that is installed, else one
// from the cache, which it fills from conda-forge or else by the program's fallback.
// progress gets one line for each attempt, and none of an installer's output.
func Find(ctx context.Context, progress io.Writer, program string) (string, error) {
	s, known := sourceOf(program)
	if !known {
		return "", fmt.Errorf("%s is not in the catalog of e2e/internal/tools", program)
	}
	if path := installed(s, program); path != "" {
		return path, nil
	}
	cache, err := cacheDir(s.name + "-" + s.version)
	if err != nil {
		return "", err
	}
	unlock, err := process.Lock(cache)
	if err != nil {
		return "", err
	}
	defer unlock()
	fromConda, fromFallback := filepath.Join(cache, "conda"), filepath.Join(cache, "fallback")
	if path := lookIn(fromConda, program); path != "" && isComplete(fromConda) {
		return path, nil
	}
	if path := lookIn(fromFallback, program); path != "" {
		return path, nil
	}

	condaErr := install(ctx, progress, s, fromConda)
	if condaErr == nil {
		if path := lookIn(fromConda, program); path != "" {
			return path, nil
		}
		condaErr = errors.New("its package does not hold it")
	}
	if s.fallback == nil || ctx.Err() != nil {
		return "", fmt.Errorf("the tests need %s; install it, since conda-forge did not supply it: %w", program, condaErr)
	}
	if err := s.fallback.get(ctx, progress, fromFallback, program); err != nil {
		return "", fmt.Errorf("the tests need %s; conda-forge did not supply it (%w), and the other way failed too: %w", program, condaErr, err)
	}
	if path := lookIn(fromFallback, program); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("the tests need %s, which is not in %s after its installation", program, fromFallback)
}

func cacheDir(name string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "provisionerd-sandbox", name), err
}

// installed returns the path of a program that the machine has, or "".
func installed(s source, program string) string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if s.name == "kubernetes" {
		// These must fit each other, and a kubectl on PATH may be of any version.
		dirs = filepath.SplitList(os.Getenv("KUBEBUILDER_ASSETS"))
	}
	for _, dir := range dirs {
		if path := lookInBin(dir, program); path != "" {
			return path
		}
	}
	return ""
}

func lookIn(prefix, program string) string { return lookInBin(filepath.Join(prefix, "bin"), program) }

// lookInBin looks for a Terraform provider beside the folder, where conda-forge puts one.
func lookInBin(bin, program string) string {
	if name, ok := strings.CutPrefix(program, providerPrefix); ok {
		found, _ := filepath.Glob(filepath.Join(bin, "../plugins/*/hashicorp", name, "*", runtime.GOOS+"_"+runtime.GOARCH, program+"*"))
		if len(found) == 0 {
			return ""
		}
		return found[0]
	}
	path, err := exec.LookPath(filepath.Join(bin, program))
	if err != nil {
		return ""
	}
	return path
}

// completeFile marks an environment whose installation was not interrupted. One
// cannot be made elsewhere and then moved, since its programs hold its path.
const completeFile = ".complete"

func isComplete(prefix string) bool {
	_, err := os.Stat(filepath.Join(prefix, completeFile))
	return err == nil
}

func install(ctx context.Context, progress io.Writer, s source, prefix string) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("micromamba is not on PATH")
	}
	fmt.Fprintf(progress, "Installing %s %s from conda-forge (then cached)\n", s.name, s.version)
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	args := append([]string{"micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, s.packages...)
	if _, err := process.Output(ctx, "", nil, args...); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(prefix, completeFile), nil, 0o644)
}
