package tools

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// newMachine empties the cache, and leaves only the given programs on PATH.
func newMachine(t *testing.T, programs ...string) (bin string) {
	bin = t.TempDir()
	for _, program := range programs {
		path, err := Find(t.Context(), os.Stderr, program)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, program)))
	}
	t.Setenv("PATH", bin)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	return bin
}

func TestMissingProgramIsNamedWithTheCause(t *testing.T) {
	newMachine(t)
	_, err := Find(t.Context(), io.Discard, "git")
	require.ErrorContains(t, err, "the tests need git")
	require.ErrorContains(t, err, "micromamba is not on PATH")
}

func TestFailedInstallationIsRepeatedAndACompleteOneIsCached(t *testing.T) {
	path := os.Getenv("PATH")
	bin := newMachine(t)
	// The installer writes the program below its --prefix, talks, and then exits with a status.
	installer := func(status int) {
		script := fmt.Sprintf("#!/bin/sh\nPATH='%s'\nmkdir -p \"$5/bin\"; cp \"$0\" \"$5/bin/curl\"; echo chatter; echo chatter >&2; exit %d\n", path, status)
		require.NoError(t, os.WriteFile(filepath.Join(bin, "micromamba"), []byte(script), 0o755))
	}
	var progress strings.Builder

	installer(1)
	_, err := Find(t.Context(), &progress, "curl")
	require.ErrorContains(t, err, "chatter")

	installer(0)
	for range 2 {
		found, err := Find(t.Context(), &progress, "curl")
		require.NoError(t, err)
		require.FileExists(t, found)
	}
	require.Equal(t, strings.Repeat("Installing curl 8 from conda-forge (then cached)\n", 2), progress.String())
}

func TestWithoutMicromambaOpenTofuGetsAProvider(t *testing.T) {
	const program = providerPrefix + "null"
	s, _ := sourceOf(program)
	tofu := filepath.Join(newMachine(t, "tofu"), "tofu")
	module := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(module, "main.tf"), []byte(`provider "null" {}`), 0o600))
	required, err := process.Output(t.Context(), module, nil, tofu, "providers")
	require.NoError(t, err)
	address := regexp.MustCompile(`[\w.]+/hashicorp/null`).FindString(required)

	// With a mirror alone, OpenTofu asks no registry.
	mirror, config := t.TempDir(), filepath.Join(t.TempDir(), "tofurc")
	dir := filepath.Join(mirror, address, s.version, runtime.GOOS+"_"+runtime.GOARCH)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, program), []byte("the provider"), 0o755))
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror { path = %q }\n}\n", mirror), 0o600))
	t.Setenv("TF_CLI_CONFIG_FILE", config)

	found, err := Find(t.Context(), io.Discard, program)
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(found, os.Getenv("XDG_CACHE_HOME")), found)
	content, err := os.ReadFile(found)
	require.NoError(t, err)
	require.Equal(t, "the provider", string(content))
}

func TestReleaseThatTheHistoryLacksIsAnError(t *testing.T) {
	checkout, err := process.FindCheckout(t.Context())
	require.NoError(t, err)
	newMachine(t, "git")
	_, err = Release(t.Context(), checkout, strings.Repeat("1", 40))
	require.ErrorContains(t, err, "git fetch --unshallow")
}
