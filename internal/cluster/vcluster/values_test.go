package vcluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestARunningControlPlaneIsNotRestartedForNewDefaults(t *testing.T) {
	t.Parallel()
	chart := spec.Chart{Name: spec.DefaultChartName, Version: spec.DefaultChartVersion}
	renderer := func(kubernetes string) render.Renderer {
		return render.Renderer{Spec: &spec.Spec{Cluster: spec.Cluster{VCluster: spec.VCluster{Chart: chart, KubernetesVersion: kubernetes, Values: spec.Values{}}}}}
	}
	setOwner := func(text string) any {
		values, err := spec.ParseValues(text)
		require.NoError(t, err)
		return values.Get(setOwnerPath)
	}
	same, upgraded := renderer("1.34.3"), renderer("1.34.4")
	older := &release{chart: chart, values: valuesWith(same, 0)}
	require.NotContains(t, older.values, spec.MutationGate)
	require.Contains(t, HelmValues(same), spec.MutationGate)
	require.Equal(t, valuesWith(same, 1), valuesFor(same, &release{chart: chart, values: valuesWith(same, 1)}))
	require.Nil(t, setOwner(older.values))

	require.Equal(t, older.values, valuesFor(same, older))
	require.Equal(t, false, setOwner(HelmValues(same)), "asleep or new")
	require.Equal(t, false, setOwner(valuesFor(upgraded, older)), "restarted for other values")
	require.Equal(t, false, setOwner(valuesFor(same, &release{values: older.values})), "restarted for another chart")
	require.Equal(t, HelmValues(same), valuesFor(same, &release{chart: chart, values: HelmValues(same)}))
}
