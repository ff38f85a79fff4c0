package decide

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func ref(kind, name string) spec.Ref {
	return spec.Ref{Target: spec.TargetCluster, APIVersion: "v1", Kind: kind, Namespace: "coder", Name: name}
}

func TestWhatLeavesIsWhatNothingOfTheTemplateStillHas(t *testing.T) {
	t.Parallel()
	objects, err := spec.ParseObjects("---\n{apiVersion: v2, kind: ConfigMap, metadata: {name: declared}}\n---\n{apiVersion: v1, kind: LimitRange, metadata: {name: confines, namespace: coder}}")
	require.NoError(t, err)
	stays, leaves := spec.ReleaseName{Name: "stays"}, spec.ReleaseName{Name: "leaves"}
	wanted := spec.Spec{
		Volumes: []spec.Volume{home}, Releases: []spec.Release{{ReleaseName: stays}},
		Manifests: []spec.Manifest{{Target: spec.TargetCluster, Namespace: "coder", Objects: objects[:1]}, {Address: "down", Unavailable: true}},
		Shared:    []spec.SharedCopy{{From: spec.Shared{Kind: spec.SharedSecret, Name: "shared"}, Namespace: "coder"}},
	}
	stored := record.Record{
		Inventory: []spec.Ref{
			ref("ConfigMap", "older"), ref("ConfigMap", "declared"), ref("LimitRange", "confines"), ref("Secret", "shared"),
			ref("PersistentVolumeClaim", "home"), ref("ConfigMap", "from-git"), {Target: spec.TargetHost, Name: "outside"}, ref("ConfigMap", "newer"),
		},
		Sources:  map[string]record.Applied{"down": {Objects: []record.Tracked{{Ref: ref("ConfigMap", "from-git")}}}},
		Releases: []record.Release{{ReleaseName: stays}, {ReleaseName: leaves}},
	}
	require.Equal(t, Leaving{Releases: []spec.ReleaseName{leaves}, Objects: []spec.Ref{ref("ConfigMap", "newer"), ref("ConfigMap", "older")}},
		WhatLeaves(renderer(wanted, stored), objects[1:]))
}

func TestOnlyACompleteStartPrunesAndNeverWhatHoldsData(t *testing.T) {
	t.Parallel()
	release := []spec.ReleaseName{{Namespace: "a", Name: "b"}}
	type row struct {
		leaving  Leaving
		complete bool
		want     outcome
		change   report.Action
	}
	rows := map[string]row{
		"an object":                  {Leaving{Objects: []spec.Ref{ref("Secret", "a")}}, true, outcome{actions: "Prune"}, report.Prune},
		"a release":                  {Leaving{Releases: release}, true, outcome{actions: "Uninstall"}, report.Prune},
		"an object, after a failure": {Leaving{Objects: []spec.Ref{ref("Secret", "a")}}, false, outcome{told: "all of the template: Secret coder/a"}, report.Keep},
		"a release, after a failure": {Leaving{Releases: release}, false, outcome{told: "all of the template: Helm release a/b"}, report.Keep},
		"a claim, after a failure":   {Leaving{Objects: []spec.Ref{ref("PersistentVolumeClaim", "a")}}, false, outcome{}, report.Keep},
	}
	for _, kind := range []string{"PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"} {
		rows[kind] = row{Leaving{Objects: []spec.Ref{ref(kind, "a")}}, true, outcome{actions: "Prune", told: "It is kept, since it may hold data."}, report.Keep}
	}
	for name, c := range rows {
		plan := Prune(c.leaving, c.complete)
		c.want.check(t, name, plan)
		require.Len(t, plan.Changes, 1, name)
		require.Equal(t, c.change, plan.Changes[0].Action, name)
	}
}

func TestDestroyFalseKeepsWhatItsBlockHasMade(t *testing.T) {
	t.Parallel()
	kept, going, old := ref("ConfigMap", "kept"), ref("ConfigMap", "going"), ref("ConfigMap", "of-an-earlier-release")
	database, cache := spec.ReleaseName{Name: "database"}, spec.ReleaseName{Name: "cache"}
	stored := record.Record{
		Inventory: []spec.Ref{kept, going, old},
		Makers: map[string][]string{
			"module.m[0].kubernetes_config_map.a": {record.MakerKey(kept)}, "kubernetes_config_map.b": {record.MakerKey(going)}, "unknown": {record.MakerKey(old)},
		},
		Releases: []record.Release{{ReleaseName: database, Address: "helm_release.database"}, {ReleaseName: cache, Address: "helm_release.cache"}},
	}
	require.Equal(t, Leaving{
		Releases: []spec.ReleaseName{cache}, Objects: []spec.Ref{going}, SparedReleases: []spec.ReleaseName{database}, SparedObjects: []spec.Ref{old, kept},
	}, WhatLeaves(renderer(spec.Spec{Spared: []string{"module.m", "helm_release.database"}}, stored), nil))
	require.Len(t, WhatLeaves(renderer(spec.Spec{}, stored), nil).Objects, 3)
}
