package config

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/engine"
)

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "settings.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return "PROVISIONERD_CONFIG=" + path
}

func TestDefaultsAreTheEngines(t *testing.T) {
	t.Parallel()
	settings, err := Load(nil)
	require.NoError(t, err)
	require.Equal(t, engine.DefaultSettings(), settings.Engine)
}

func TestVariablesWinOverTheFile(t *testing.T) {
	t.Parallel()
	settings, err := Load([]string{
		file(t, "kubeContext: file\nworkspaceRole: role\nhostKinds: [Secret]\nchartRepos: [file]\ncoderNamespaces: []\ndrainTimeout: 1m\n"),
		"PROVISIONERD_KUBE_CONTEXT=variable",
		"PROVISIONERD_CHART_REPOS=a,b",
	})
	require.NoError(t, err)
	require.Equal(t, "variable", settings.Engine.KubeContext)
	require.Equal(t, "role", settings.Engine.WorkspaceRole)
	require.Equal(t, []string{"Secret"}, settings.Engine.HostKinds, "a list replaces the default")
	require.Equal(t, []string{"a", "b"}, settings.Engine.ChartRepos)
	require.Empty(t, settings.Engine.CoderNamespaces)
	require.Equal(t, time.Minute, settings.DrainTimeout)
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	for want, variable := range map[string]string{
		`unknown option "hostKind"`: file(t, "hostKind: [Secret]"),
		"port-forward":              file(t, "clusterAccess: tunnel"),
		"line 1":                    file(t, "kubeconfig: [a"),
		"absent.yaml":               "PROVISIONERD_CONFIG=absent.yaml",
		"concurrency":               "PROVISIONERD_CONCURRENCY=many",
	} {
		_, err := Load([]string{variable})
		require.ErrorContains(t, err, want)
	}
}
