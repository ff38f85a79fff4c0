package vcluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// hostClaims reads names such as "store coder/home:pending". A claim's id is its name.
func hostClaims(names string) claims.Inventory {
	var objects []*corev1.PersistentVolumeClaim
	for word := range strings.FieldsSeq(names) {
		name, state, _ := strings.Cut(word, ":")
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: providersClaim, UID: types.UID(name)}}
		if namespace, inner, synced := strings.Cut(name, "/"); synced {
			claim.Name, claim.Labels = inner, map[string]string{spec.LabelSynced: spec.ClusterName}
			claim.Annotations = map[string]string{claims.AnnotationInnerNamespace: namespace, annotationInnerName: inner}
		}
		if state != "pending" {
			claim.Spec.VolumeName = "bound"
		}
		if state == "going" {
			claim.DeletionTimestamp = new(metav1.Now())
		}
		objects = append(objects, claim)
	}
	return claims.OnHost(objects)
}

func typesOf(plan cluster.Plan) string {
	var names []string
	for _, action := range plan.Actions {
		switch action.(type) {
		case cluster.Tell, cluster.Amend:
		default:
			_, name, _ := strings.Cut(fmt.Sprintf("%T", action), ".")
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func TestWhatAStartDoesToAClustersData(t *testing.T) {
	t.Parallel()
	const all, reset, lostStore = "store coder/home default/db", "halt beginReset emptyCluster", "the control plane's data is gone"
	type change func(*cluster.Start, *observation)
	noRelease := func(_ *cluster.Start, o *observation) { o.release = nil }
	neverRan := func(_ *cluster.Start, o *observation) { o.record.ControlPlane = nil }
	otherValues := func(_ *cluster.Start, o *observation) { o.release.values = "a: 1" }
	asked := func(s *cluster.Start, _ *observation) { s.Spec.Cluster.Reset = true }
	begun := func(listed ...types.UID) change {
		return func(_ *cluster.Start, o *observation) { o.record.Reset = &record.Reset{Claims: listed} }
	}
	deleting := func(_ *cluster.Start, o *observation) { o.release.state = cluster.Deleting }
	byBuild := func(_ *cluster.Start, o *observation) { o.record.Deleting = true }
	provider := func(_ *cluster.Start, o *observation) { o.record.Installer, o.installer = "", spec.InstallerProvider }
	takeover := func(_ *cluster.Start, o *observation) { o.installer, o.release.abandoned = spec.InstallerBuiltIn, true }
	for name, c := range map[string]struct {
		claims  string
		changes []change
		// kept names the claims that outlast the actions. told is part of the refusal or of a warning, and without it there must be neither.
		actions, kept, told string
		isNew, refused      bool
	}{
		"new":                 {changes: []change{noRelease, neverRan}, isNew: true},
		"asleep":              {claims: all, kept: all},
		"the release is gone": {claims: all, changes: []change{noRelease}, kept: all, isNew: true},

		"the store is gone":                            {claims: "coder/home", refused: true, told: lostStore},
		"the store is going":                           {claims: "store:going default/db", refused: true, told: lostStore},
		"the store is gone, with nothing else to lose": {claims: "coder/home:pending", kept: "coder/home", told: "It starts empty"},

		"corrected before it had storage":      {claims: "store:pending", changes: []change{neverRan, otherValues}, actions: "DestroyCluster", isNew: true},
		"unchanged, with no storage":           {claims: "store:pending", changes: []change{neverRan}, kept: "store"},
		"corrected once it had storage":        {claims: "store", changes: []change{neverRan, otherValues}, kept: "store"},
		"corrected beside a volume with files": {claims: "store:pending coder/home", changes: []change{neverRan, otherValues}, kept: "store coder/home"},
		"changed after it ran":                 {claims: "store:pending", changes: []change{otherValues}, kept: "store"},

		"a reset":                             {claims: all, changes: []change{asked}, actions: reset, kept: "coder/home"},
		"a reset after the store's loss":      {claims: "coder/home", changes: []change{asked}, actions: reset, kept: "coder/home"},
		"a reset of a cluster that never ran": {claims: "store", changes: []change{asked, neverRan}, kept: "store"},
		"a reset that deleted nothing":        {claims: all, changes: []change{begun("store", "default/db")}, kept: all, told: "stays as it was"},
		"a reset that deleted a claim": {
			claims: "coder/home default/db default/newer", changes: []change{begun("store", "default/db")},
			actions: "halt emptyCluster", kept: "coder/home default/newer", told: "finishes the reset",
		},
		"a reset that is deleting a claim": {claims: "store:going coder/home", changes: []change{begun("store")}, actions: "halt emptyCluster", kept: "coder/home", told: "finishes the reset"},
		"a reset with nothing to delete":   {claims: "coder/home", changes: []change{begun()}, actions: "halt emptyCluster", kept: "coder/home", told: "finishes the reset"},

		"a delete was interrupted":                  {claims: all, changes: []change{deleting}, kept: all, told: "This start deletes nothing"},
		"a delete was interrupted early":            {claims: all, changes: []change{provider, byBuild}, kept: all, told: "This start deletes nothing"},
		"a delete took the store":                   {changes: []change{deleting}, told: "by a delete of the workspace that did not finish"},
		"the provider is uninstalling":              {claims: "store", changes: []change{provider, deleting}, actions: "awaitUninstall", isNew: true, told: "This start deletes no claim"},
		"the provider is uninstalling beside files": {claims: all, changes: []change{provider, deleting}, refused: true, told: lostStore},
		"the provider never uninstalled":            {claims: all, changes: []change{provider, deleting, takeover}, kept: all, told: "so it is kept"},
	} {
		wanted := &spec.Spec{
			Volumes: []spec.Volume{{Name: "home"}},
			Cluster: spec.Cluster{VCluster: spec.VCluster{Chart: spec.Chart{Name: spec.DefaultChartName, Version: spec.DefaultChartVersion}, Values: spec.Values{}}},
		}
		seen := observation{
			record: record.Record{Installer: spec.InstallerBuiltIn, ControlPlane: &record.ControlPlane{Ran: true}}, installer: spec.InstallerBuiltIn,
			hasService: true, claims: hostClaims(c.claims),
		}
		s := &cluster.Start{Spec: wanted, Render: render.Renderer{Spec: wanted, Record: &seen.record}}
		seen.release = &release{chart: wanted.Cluster.VCluster.Chart, values: HelmValues(s.Render)}
		for _, change := range c.changes {
			change(s, &seen)
		}
		d := decideStart(s, seen)
		if c.refused {
			require.ErrorContains(t, d.Refusal, c.told, name)
			continue
		}
		var kept []string
		for _, claim := range d.Kept {
			kept = append(kept, string(claim.Object.UID))
		}
		require.NoError(t, d.Refusal, name)
		require.Equal(t, []any{c.actions, c.kept, c.isNew}, []any{typesOf(d.Plan), strings.Join(kept, " "), d.New}, name)
		require.Contains(t, strings.Join(d.Warnings, "\n"), c.told, name)
		require.Equal(t, c.told == "", len(d.Warnings) == 0, "%s: %q", name, d.Warnings)
	}
}

func TestANewReleaseDropsNoObjectThatHoldsDataAndChangesNoVolume(t *testing.T) {
	t.Parallel()
	rendered := func(objects ...string) *storedRelease {
		parsed, err := spec.ParseObjects("---\n{" + strings.Join(objects, "}\n---\n{") + "}")
		require.NoError(t, err)
		return &storedRelease{Objects: parsed}
	}
	object := func(kind, name string) string {
		return "apiVersion: v1, kind: " + kind + ", metadata: {name: " + name + "}"
	}
	set := func(class string) string {
		return "apiVersion: apps/v1, kind: StatefulSet, metadata: {name: workspace}, spec: {volumeClaimTemplates: [{spec: {storageClassName: " + class + "}}]}"
	}
	last := rendered(set("slow"), object("Service", "workspace"), object("PersistentVolumeClaim", "a"), object("Service", "etcd"))
	live, err := kube.As[appsv1.StatefulSet](last.Objects[0])
	require.NoError(t, err)
	for class, refused := range map[string]bool{"slow": false, "fast": true} {
		d, next := decision{before: &release{}}, rendered(set(class))
		d.decideRelease(observation{controlPlane: live}, last, next, false)
		require.Equal(t, refused, d.Refusal != nil, class)
		require.Equal(t, refsOf(last.Objects[3:]), next.Stale)
		require.Len(t, d.Changes, 1)
	}
}
