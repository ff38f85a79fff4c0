package vcluster

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestAResetIsGivenUpOnlyWhileAllItsClaimsAreWhole(t *testing.T) {
	t.Parallel()
	held := claims.InCluster([]*corev1.PersistentVolumeClaim{
		{ObjectMeta: metav1.ObjectMeta{UID: "store"}},
		{ObjectMeta: metav1.ObjectMeta{UID: "owners"}},
		{ObjectMeta: metav1.ObjectMeta{UID: "going", DeletionTimestamp: new(metav1.Now())}},
	})
	require.True(t, isUntouched(record.Reset{Claims: []types.UID{"store", "owners"}}, held))
	for _, listed := range [][]types.UID{{"gone", "owners"}, {"going", "owners"}, nil} {
		require.False(t, isUntouched(record.Reset{Claims: listed}, held), listed)
	}
}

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
	older := &release{chart: chart, values: baseValues(same).String()}
	require.Nil(t, setOwner(older.values))

	require.Equal(t, older.values, valuesFor(same, older))
	require.Equal(t, false, setOwner(valuesFor(same, nil)), "asleep or new")
	require.Equal(t, false, setOwner(valuesFor(upgraded, older)), "restarted for other values")
	require.Equal(t, false, setOwner(valuesFor(same, &release{values: older.values})), "restarted for another chart")
	require.Equal(t, HelmValues(same), valuesFor(same, &release{chart: chart, values: HelmValues(same)}))
}
