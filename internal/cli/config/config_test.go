package config

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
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

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	defaults, err := Load(nil)
	require.NoError(t, err)
	changed := defaults
	changed.Concurrency, changed.Engine.ClusterAccess, changed.Engine.CoderNamespaces = 8, "direct", []string{"a", "b"}
	for text, want := range map[string]Settings{
		"":                   defaults,
		"# concurrency: 8\n": defaults,
		"---\n":              defaults,
		"{}":                 defaults,
		"concurrency:\nkubeconfig: null\nmanagementClusters:\n":                                 defaults,
		"\ufeffconcurrency: 8\r\nclusterAccess: Direct\r\ncoderNamespaces:\r\n- a\r\n- b\r\n":   changed,
		"concurrency: 8\n---\nclusterAccess: direct\ncoderNamespaces: a, b,\n---\n# The end.\n": changed,
		`{"concurrency": "8", "clusterAccess": "direct", "coderNamespaces": ["a", "b"]}`:        changed,
	} {
		got, err := Load([]string{file(t, text)})
		require.NoError(t, err, text)
		got.file = ""
		require.Equal(t, want, got, text)
	}
}

func TestVariablesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	settings, err := Load([]string{
		"PROVISIONERD_CONFIG=", "PROVISIONERD_CONCURRENCY=", "PROVISIONERD_DRAIN_TIMEOUT=", "PROVISIONERD_HOST_KINDS=",
		"PROVISIONERD_CLUSTER_ACCESS=DIRECT", "PROVISIONERD_GIVEN_NAMESPACES=a, b", "PROVISIONERD_MANAGEMENT_CLUSTERS=eu = /eu, us = /us",
	})
	require.NoError(t, err)
	require.EqualValues(t, 4, settings.Concurrency)
	require.Equal(t, 10*time.Minute, settings.DrainTimeout)
	require.Empty(t, settings.Engine.HostKinds, "an empty list is a value")
	require.Equal(t, "direct", settings.Engine.ClusterAccess)
	require.Equal(t, []string{"a", "b"}, settings.Engine.GivenNamespaces)
	require.Equal(t, map[string]string{"eu": "/eu", "us": "/us"}, settings.Engine.ManagementClusters)
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	for want, variable := range map[string]string{
		`settings.yaml:2: unknown option "hostKind"`:                          file(t, "# Ours.\nhostKind: [Secret]"),
		`settings.yaml:1: clusterAccess: "tunnel" is not one of auto, direct`: file(t, "clusterAccess: tunnel"),
		`settings.yaml:1: drainTimeout: "600" is not a duration with a unit`:  file(t, "drainTimeout: 600"),
		"settings.yaml:1: kubeconfig: write one value":                        file(t, "kubeconfig: [a, b]"),
		"settings.yaml:1: chartRepos: write a list":                           file(t, "chartRepos: {a: b}"),
		"settings.yaml:1: managementClusters: write a mapping":                file(t, "managementClusters: [a]"),
		"settings.yaml:1: write each setting as a key and a value":            file(t, "concurrency=8"),
		"settings.yaml: yaml: line 1":                                         file(t, "kubeconfig: [a"),
		"PROVISIONERD_CONFIG names: open absent.yaml":                         "PROVISIONERD_CONFIG=absent.yaml",
		`PROVISIONERD_CONCURRENCY: "many" is not a whole number`:              "PROVISIONERD_CONCURRENCY=many",
	} {
		_, err := Load([]string{variable})
		require.ErrorContains(t, err, want)
	}
}
