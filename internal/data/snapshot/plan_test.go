package snapshot

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func planOfClone(kind spec.Kind) *Plan {
	return &Plan{archive: &Archive{Header: Header{WorkspaceID: "old", Namespace: "a"}}, cluster: Cluster{Layout: spec.Layout{WorkspaceID: "new", Home: spec.Home{Kind: kind}}}}
}

func TestWhichReleasesAreRestored(t *testing.T) {
	none, owners, templates := releaseState{}, releaseState{changed: true}, releaseState{templates: true}
	upgraded := releaseState{templates: true, changed: true}
	for name, c := range map[string]struct {
		archived, live   releaseState
		intoOwn, asClone bool
	}{
		"the owner's, where it is missing":      {owners, none, true, true},
		"the owner's, over the owner's":         {owners, owners, true, true},
		"the owner's, over the template's":      {owners, templates, false, false},
		"the template's, unchanged on each end": {templates, templates, true, false},
		"the template's, upgraded since":        {templates, upgraded, true, true},
		"the template's, upgraded before":       {upgraded, templates, true, true},
		"the template's, where it is missing":   {templates, none, true, false},
		"the template's, over the owner's":      {upgraded, owners, true, false},
	} {
		require.Equal(t, c.intoOwn, whyLeft(c.archived, c.live, false) == "", name)
		require.Equal(t, c.asClone, whyLeft(c.archived, c.live, true) == "", name)
	}
}

func TestARestoredReleaseLosesItsLaterRevisionsAndSurvivesAClonesStart(t *testing.T) {
	const manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: db}}"
	chosen := []*kube.Object{revision(t, "db", 1, "old", "provisionerd", manifest, ""), revision(t, "db", 2, "old", "helm", manifest, "")}
	var live []*kube.Object
	for number := 1; number <= 3; number++ {
		live = append(live, revision(t, "db", number, "new", "provisionerd", manifest, ""))
	}
	p := planOfClone(spec.KindVCluster)
	p.releases = map[spec.ReleaseName]bool{}
	kept, err := p.planReleases(t.Context(), chosen, byKey(live), releasesIn(live))
	require.NoError(t, err)
	require.Equal(t, []string{"db.v1", "db.v2"}, names(kept))
	require.Equal(t, []string{"db.v3"}, names(p.surplus))
	require.Subset(t, kept[1].GetLabels(), map[string]string{spec.LabelWorkspaceID: "new", spec.AnnotationRevision: "digest-of-new"})
}

func TestWhatALaterRevisionAddedStaysIfItMayHoldData(t *testing.T) {
	for kind, want := range map[string]bool{
		"v1, kind: Service":               false,
		"apps/v1, kind: StatefulSet":      false,
		"v1, kind: PersistentVolumeClaim": true,
		"example.com/v1, kind: Database":  true,
		"apps/v1, kind: StatefulSet, spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}": true,
	} {
		require.Equal(t, want, mayHoldData(parse(t, "{metadata: {name: a}, apiVersion: "+kind+"}")[0]), kind)
	}
}

func TestARestoreLeavesTheTemplatesObjectsAndAWebhookWithNoServer(t *testing.T) {
	const definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: boxes, "
	webhook := func(name, policy string) string {
		return "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: " + name + "}, " +
			"webhooks: [{failurePolicy: " + policy + ", clientConfig: {service: {namespace: kube-system, name: " + name + "}}}]}\n"
	}
	// The last release took a template's CRD for the owner's, and a webhook without its server.
	chosen := lines(t, definition+"}}\n"+webhook("alone", "Fail")+webhook("harmless", "Ignore")+webhook("served", "Fail")+`{apiVersion: v1, kind: Service, metadata: {name: served, namespace: kube-system}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: same, namespace: a}, data: {a: b}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: a}, data: {a: b}}`)
	live := lines(t, definition+by("provisionerd:group")+`}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: same, namespace: a, uid: b, resourceVersion: "2"}, data: {a: b}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: a}, data: {a: c}}`)
	p := planOfClone(spec.KindVCluster)
	p.decide(chosen, byKey(live), releasesIn([]*kube.Object{revision(t, "kinds", 1, "new", "provisionerd", "", "")}))
	require.Equal(t, []string{"harmless", "served", "served", "same", "other"}, names(p.objects))
	require.Equal(t, []kube.Key{kube.ConfigMaps.Key("a", "other")}, p.replaced)
	require.Equal(t, []string{
		"leave CustomResourceDefinition boxes as it is, since it is the template's",
		"leave out ValidatingWebhookConfiguration alone, which would block the cluster without its Service kube-system/alone",
	}, p.notes)
}

func TestAReleaseAndAWorkloadFollowTheirNamespaceAndClaim(t *testing.T) {
	p := planOfClone(spec.KindExisting)
	moved := p.placed(revision(t, "db", 1, "", "helm", "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  namespace: \"a\"\n---\n{apiVersion: v1, kind: Secret, metadata: {name: b, namespace: ab}}", ""))
	require.Contains(t, string(unpack(moved)), `"namespace":"workspace-new"`)
	refs := declaredBy(moved)
	require.Equal(t, []string{"workspace-new", "ab"}, []string{refs[0].Namespace, refs[1].Namespace})

	placed := p.placed(parse(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: a, "+ofDatabase+"}, spec: {template: {spec: {volumes: [{persistentVolumeClaim: {claimName: old-home}}]}}}}")[0])
	require.Equal(t, spec.ReleaseName{Namespace: "workspace-new", Name: "db"}, releaseOf(placed))
	require.Contains(t, asJSON(t, placed), `"claimName":"new-home"`)
}

func TestAPasswordThatDiffersIsNamedBeforehand(t *testing.T) {
	cluster := func(password string) []*kube.Object {
		return lines(t, `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0, namespace: b}}
{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: b, `+workspaceLabel+`}, data: {user: YQ==, root: `+password+`, tls.crt: `+password+`}}
{apiVersion: v1, kind: Secret, metadata: {name: own, namespace: b}, data: {password: `+password+`}}
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: b, `+workspaceLabel+`}, spec: {volumeClaimTemplates: [{metadata: {name: data}}], template: {spec: {containers: [{envFrom: [{secretRef: {name: db}}, {secretRef: {name: own}}], env: [{name: DB_PASSWORD, value: `+password+`}, {name: HOST, value: `+password+`}]}]}}}}`)
	}
	source := cluster("b2xk")
	passwords := passwordsOf(source[:1], source, makersOf(source, spec.KindVCluster))
	p := planOfClone(spec.KindVCluster)
	p.comparePasswords(passwords, byKey(source))
	require.Empty(t, p.warnings)
	p.comparePasswords(passwords, byKey(cluster("bmV3")))
	require.Len(t, p.warnings, 2)
	require.Contains(t, p.warnings[0], "for DB_PASSWORD in StatefulSet b/db than the files of b/data-db-0 were")
	require.Contains(t, p.warnings[1], "for root in Secret b/db than")
}

func TestFieldsThatADefinitionDropsAreAFailure(t *testing.T) {
	box := func(content string) *kube.Object {
		return parse(t, "{apiVersion: example.test/v1, kind: Box, metadata: {name: a}, spec: "+content+"}")[0]
	}
	sent := box("{size: 1, colour: red, open: false, parts: [{name: a, weight: 2}]}")
	require.NoError(t, checkFields(sent, box("{size: 2, colour: blue, parts: [{name: a, weight: 2}], added: true}")))
	require.ErrorContains(t, checkFields(sent, box("{size: 1, parts: [{name: a}]}")), ": .spec.colour, .spec.parts[0].weight")
}

func TestATokensAccountIsRestoredBeforeIt(t *testing.T) {
	objects := lines(t, `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}
{apiVersion: v1, kind: Secret, metadata: {name: a}, type: kubernetes.io/service-account-token}`)
	require.Less(t, stageOf(objects[0]), stageOf(objects[1]))
}
