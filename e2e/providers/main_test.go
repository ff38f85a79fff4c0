package providers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

const (
	// templatesVariable names a folder of templates to compare, each in a folder of its own.
	templatesVariable = "COMPARE_TEMPLATES"
	// modulesVariable names a clone of coder/registry, for the modules that those call.
	modulesVariable = "COMPARE_MODULES"
)

var env *harness.Env

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, &env, harness.Options{Sandbox: true, Stack: sandbox.Instant}))
}

// The cases run one after another, since all new clusters lead to the API server that was named last.
func TestCases(t *testing.T) {
	referee := newReferee(t)
	cases, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	require.NotEmpty(t, cases)
	for _, dir := range cases {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			require.Equal(t, equal, referee.judge(t, readTemplate(t, dir), true))
		})
	}
	// A further folder is for whoever has one, so its absence skips no check.
	if folder := os.Getenv(templatesVariable); folder != "" {
		compareFolder(t, referee, folder)
	}
}

func compareFolder(t *testing.T, referee referee, folder string) {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	names := map[verdict][]string{}
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			found := different
			defer func() { names[found] = append(names[found], entry.Name()) }()
			found = referee.judge(t, readTemplate(t, filepath.Join(folder, entry.Name())), false)
		})
	}
	for found, all := range names {
		t.Logf("%s: %d (%s)", found, len(all), strings.Join(all, ", "))
	}
}
