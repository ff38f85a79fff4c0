package record

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func volume(name, size string) spec.Volume {
	return spec.Volume{Name: name, Size: resource.MustParse(size)}
}

func parse(t *testing.T, text string) (stored Record) {
	require.NoError(t, json.Unmarshal([]byte(text), &stored))
	return stored
}

func encode[T any](t *testing.T, value T) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestEveryOlderFormatIsConvertedOnReading(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]Record{
		`{"format": 1}`:                                {Format: Format, Home: spec.Home{ClusterID: "workspace"}},
		`{"format": 2, "cluster_id": "uid"}`:           {Format: Format, Home: spec.Home{ClusterID: "workspace"}, ExistingUID: "uid"},
		`{"format": 4, "home": {"spare_id": "spare"}}`: {Format: Format, Home: spec.Home{ClusterID: "spare"}},
		`{"format": 5, "home": {"cluster": "own"}}`:    {Format: Format, Home: spec.Home{ClusterID: "own"}},
		`{"format": 6}`:                                {Format: 6},
		`{}`:                                           {},
	} {
		got, err := Parse([]byte(text), "workspace")
		require.NoError(t, err)
		require.JSONEq(t, encode(t, want), encode(t, got), text)
	}
}

// The engine's golden files cover the fields of release 7f03440.
func TestNewerFieldsKeepTheirStoredNames(t *testing.T) {
	t.Parallel()
	require.JSONEq(t, `{
		"format": 5, "holder": {"build_id": "", "serial": 0, "began": "0001-01-01T00:00:00Z"}, "home": {"cluster": "own"},
		"installer": "builtin", "disposable": true, "unapplied": ["a"], "exemptions": true, "recovered": true, "existing_uid": "id",
		"last_start": {"completed": true, "kubernetes_version": "1.34.3", "chart_version": "0.36.1", "sizes": {"home": "2Gi"}}
	}`, encode(t, Record{
		Format: Format, Home: spec.Home{ClusterID: "own"}, Installer: spec.InstallerBuiltIn, Disposable: true, Unapplied: []string{"a"}, Exemptions: true, Recovered: true, ExistingUID: "id",
		LastStart: LastStart{
			Completed: true, Versions: spec.Versions{Kubernetes: "1.34.3", Chart: "0.36.1"},
			Sizes: map[string]resource.Quantity{"home": resource.MustParse("2Gi")},
		},
	}))
}

func TestTheLastStartIsInferredOnlyWhereItIsNotStored(t *testing.T) {
	t.Parallel()
	const ran = `"control_plane": {"ran": true, "kubernetes_version": "1.33.4", "chart": {"version": "0.32.3"}}, "volumes": [{"name": "home", "size": "2Gi"}]`
	for stored, want := range map[string]string{
		`"owner": "a"`: `{"completed": false}`,
		`"control_plane": {"kubernetes_version": "1.33.4"}`: `{"completed": false}`,
		ran:                        `{"completed": true, "kubernetes_version": "1.33.4", "chart_version": "0.32.3", "sizes": {"home": "2Gi"}}`,
		ran + `, "last_start": {}`: `{"completed": false}`,
	} {
		got, err := Parse([]byte(`{"format": 1, `+stored+`}`), "workspace")
		require.NoError(t, err)
		require.JSONEq(t, want, encode(t, got.LastStart), stored)
	}
}

func TestACompletedStartKeepsTheSizesOfAllRecordedVolumes(t *testing.T) {
	t.Parallel()
	stored := parse(t, `{
		"recovered": true, "volumes": [{"name": "home", "size": "4Gi"}, {"name": "kept", "size": "1Gi"}],
		"last_start": {"sizes": {"home": "2Gi", "kept": "1Gi", "deleted": "1Gi"}}
	}`)
	stored.CompleteStart(&spec.Spec{Volumes: []spec.Volume{volume("home", "3Gi"), volume("unbound", "1Gi")}})
	require.JSONEq(t, `{"completed": true, "sizes": {"home": "3Gi", "kept": "1Gi"}}`, encode(t, stored.LastStart))
	require.False(t, stored.Recovered)
}

func TestForgettingAClusterKeepsWhatOutlivesIt(t *testing.T) {
	t.Parallel()
	const kept = `"volumes": [{"name": "home", "size": "2Gi"}], "installer": "builtin"`
	const text = `{` + kept + `, "control_plane": {"ran": true, "kubernetes_version": "1.33.4"},
		"inventory": [{"target": "cluster", "name": "inside"}, {"target": "host", "name": "outside"}],
		"sources": {"a": {}}, "unapplied": ["a"], "exemptions": true, "disposable": true, "last_start": {"completed": true}}`
	before := parse(t, text)
	after := before.Clone()
	after.ForgetCluster()
	require.Equal(t, parse(t, `{`+kept+`, "control_plane": {"kubernetes_version": "1.33.4"},
		"inventory": [{"target": "host", "name": "outside"}], "last_start": {}}`), after)
	require.Equal(t, parse(t, text), before, "the store compares a changed clone with the original to tell whether to write")
}

func TestAnObjectIsListedOnceWhateverItsAPIVersion(t *testing.T) {
	t.Parallel()
	old := spec.Ref{APIVersion: "example.com/v1beta1", Kind: "Database", Name: "a"}
	current := spec.Ref{APIVersion: "example.com/v1", Kind: "Database", Name: "a"}
	other := spec.Ref{APIVersion: "example.org/v1", Kind: "Database", Name: "a"}
	var stored Record
	for _, ref := range []spec.Ref{old, other, current} {
		stored.List(ref)
	}
	require.Equal(t, []spec.Ref{current, other}, stored.Inventory)
}
