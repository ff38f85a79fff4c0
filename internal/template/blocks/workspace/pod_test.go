//go:build unix

package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheFirstPausesBetweenDownloadsAreShortened(t *testing.T) {
	// Not parallel: a process that another test forks could keep the script open for writing, and so from running.
	tools := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(tools, "sleep"), []byte("#!/bin/sh\necho \"$*\"\n"), 0o700))
	for name, c := range map[string]struct{ script, slept string }{
		"the first 20":                 {strings.Repeat("sleep 30\n", 22), strings.Repeat("1\n", 20) + "30\n30\n"},
		"other durations":              {"sleep 3\nsleep 300\nsleep 86400\nsleep 30 5\n", "3\n300\n86400\n30 5\n"},
		"other durations do not count": {strings.Repeat("sleep 5\n", 20) + "sleep 30\n", strings.Repeat("5\n", 20) + "1\n"},
	} {
		// Coder's script sets -eu too.
		shell := exec.CommandContext(t.Context(), "sh", "-c", signalPrelude+"set -eu\n"+c.script)
		shell.Env = []string{"PATH=" + tools}
		output, err := shell.CombinedOutput()
		require.NoError(t, err, "%s: %s", name, output)
		require.Equal(t, c.slept, string(output), name)
	}
}

func TestOnlyTheFirstDownloadsGiveUpOnAQuerySoon(t *testing.T) {
	tools := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(tools, "sleep"), []byte("#!/bin/sh\n"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(tools, "curl"), []byte("#!/bin/sh\necho \"$1: $RES_OPTIONS\"\nexit 6\n"), 0o700))
	script := "set -eu\ncurl 'the first' || echo $?\necho \"the agent: $RES_OPTIONS\"\n" + strings.Repeat("sleep 30\n", 20) + "curl later || true"
	shell := exec.CommandContext(t.Context(), "sh", "-c", signalPrelude+script)
	shell.Env = []string{"PATH=" + tools, "RES_OPTIONS=ndots:1"}
	output, err := shell.CombinedOutput()
	require.NoError(t, err, string(output))
	require.Equal(t, "the first: timeout:1 ndots:1\n6\nthe agent: ndots:1\nlater: ndots:1\n", string(output))
}
