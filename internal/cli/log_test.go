package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/serpent"
	"github.com/stretchr/testify/require"
)

func TestTheLogGoesWhereItsFlagsSay(t *testing.T) {
	var stderr strings.Builder
	file := filepath.Join(t.TempDir(), "log.json")
	logger, closeLog, err := logFlags{Human: "/dev/stderr", JSON: file, Filter: []string{"^runner$", "wanted"}}.Build(&serpent.Invocation{Stderr: &stderr})
	require.NoError(t, err)
	logger.Info(t.Context(), "plain")
	logger.Debug(t.Context(), "wanted")
	logger.Named("runner").Debug(t.Context(), "named")
	logger.Debug(t.Context(), "noise")
	closeLog()
	written, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Regexp(t, `(?s)"plain".*"wanted".*"named"`, string(written))
	require.Equal(t, 3, strings.Count(stderr.String(), "\n"))

	_, _, err = logFlags{Human: "/dev/null", Filter: []string{"("}}.Build(&serpent.Invocation{})
	require.ErrorContains(t, err, "--log-filter")
}
