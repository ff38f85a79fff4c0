package snapshot

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// by returns managedFields. Each manager is NAME, NAME:FIELD for one that has set a field of note, or NAME:status.
func by(managers ...string) string {
	var entries []string
	for _, m := range managers {
		name, field, _ := strings.Cut(m, ":")
		entries = append(entries, "{operation: Update, manager: "+name+", "+map[string]string{
			"":        `fieldsV1: {"f:data": {}}`,
			"status":  `subresource: status, fieldsV1: {"f:status": {}}`,
			"id":      `fieldsV1: {"f:metadata": {"f:labels": {"f:com.coder.workspace.id": {}}}}`,
			"applied": `fieldsV1: {"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/last-applied-configuration": {}}}}`,
			"group":   `fieldsV1: {"f:spec": {"f:group": {}}}`,
		}[field]+"}")
	}
	return "managedFields: [" + strings.Join(entries, ", ") + "]"
}

// revision returns a revision of the release a/NAME, as Helm stores it. id is that of the workspace, for one of the template's.
func revision(t *testing.T, name string, number int, id, manager, manifest, hook string) *kube.Object {
	object := parse(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s.v%d, namespace: a, %s}}", name, number, by(manager)))[0]
	labels := map[string]string{"owner": "helm", "name": name, "version": strconv.Itoa(number), "status": "deployed"}
	if id != "" {
		labels[spec.LabelWorkspaceID], labels[spec.AnnotationRevision] = id, "digest-of-"+id
	}
	object.SetLabels(labels)
	pack(object, []byte(asJSON(t, fields{"namespace": "a", "manifest": manifest, "hooks": []fields{{"manifest": hook}}})))
	return object
}

const (
	workspaceLabel = "labels: {com.coder.workspace.id: id}"
	ofDatabase     = "annotations: {meta.helm.sh/release-name: db, meta.helm.sh/release-namespace: a}"
)

func TestAnObjectIsWhoseverMadeIt(t *testing.T) {
	const role, definition = "rbac.authorization.k8s.io/v1, kind: ClusterRole", "apiextensions.k8s.io/v1, kind: CustomResourceDefinition"
	cases := []struct {
		want           maker
		kind, metadata string
	}{
		{byOwner, "v1, kind: Namespace", "name: kube-prometheus-stack, " + by("kubectl-create")},
		{byOwner, "v1, kind: Namespace", "name: default, " + by("kube-apiserver", "kubectl-label")},
		{byOwner, "apps/v1, kind: Deployment", "name: webhook, namespace: kube-system, " + by("helm", "kube-controller-manager:status")},
		{byOwner, "v1, kind: Service", "name: webhook, namespace: kube-system, " + by("vcluster:applied")},
		{byCluster, "v1, kind: Service", "name: kube-dns, namespace: kube-system, " + by("vcluster:applied")},
		{byTemplate, "v1, kind: Service", "name: manifest, namespace: a, " + workspaceLabel + ", " + by("vcluster:id")},
		{byOwner, "v1, kind: ServiceAccount", "name: webhook, namespace: kube-system"},
		{byOwner, "v1, kind: ServiceAccount", "name: default, namespace: b, " + by("kubectl-patch")},
		{byOwner, role, `name: "system:metrics-server", ` + by("helm")},
		{byOwner, "v1, kind: ConfigMap", "name: touched-by-a-start, namespace: a, annotations: {provisionerd/build: b}, " + by("kubectl-create", "provisionerd")},
		{byOwner, "v1, kind: Secret", "name: copy-of-a-manifest, namespace: a, " + workspaceLabel + ", " + by("kubectl-create:id")},
		{byOwner, "v1, kind: Secret", "name: copy-of-a-releases, namespace: b, " + ofDatabase + ", " + by("kubectl-create")},
		{byOwner, "v1, kind: PersistentVolumeClaim", "name: data-0, namespace: a, " + workspaceLabel + ", " + by("kube-controller-manager:id")},
		{byOwner, "v1, kind: Endpoints", "name: by-hand, namespace: a, " + by("kubectl-create")},
		{byOwner, "apps/v1, kind: StatefulSet", "name: operated, namespace: a, ownerReferences: [{kind: Database, controller: true}], " + by("manager")},
		{byOwner, definition, "name: owners, " + by("helm:group")},
		{byCluster, "v1, kind: Namespace", "name: kube-system, " + by("kube-apiserver")},
		{byCluster, "v1, kind: ConfigMap", "name: kube-root-ca.crt, namespace: a, " + by("kube-controller-manager")},
		{byCluster, "v1, kind: ConfigMap", "name: coredns, namespace: kube-system, " + by("vcluster:applied", "kubectl-edit")},
		{byCluster, "v1, kind: ServiceAccount", "name: default, namespace: a"},
		{byCluster, "v1, kind: ServiceAccount", "name: job-controller, namespace: kube-system"},
		{byCluster, role, "name: admin, " + by("kube-apiserver", "clusterrole-aggregation-controller")},
		{byController, "v1, kind: Pod", "name: replica, namespace: a, ownerReferences: [{kind: StatefulSet, controller: true}]"},
		{byController, "v1, kind: Endpoints", "name: web, namespace: a"},
		{byTemplate, "v1, kind: ConfigMap", "name: manifest, namespace: a, " + workspaceLabel + ", " + by("provisionerd:id", "kubectl-edit")},
		{byTemplate, "v1, kind: Secret", "name: delivered, namespace: a, labels: {com.coder.workspace.id: id, provisionerd/pod: dev}, " + by("manager:id")},
		{byTemplate, "v1, kind: Secret", "name: provisionerd-paused, namespace: coder, labels: {provisionerd/transfer: id}"},
		{byTemplate, definition, "name: of-a-subchart, " + by("terraform:group")},
		{byTemplate, "v1, kind: ConfigMap", "name: hook, namespace: a, annotations: {helm.sh/hook: pre-upgrade}, " + by("helm")},
		{byTemplateRelease, "v1, kind: Secret", "name: db, namespace: a, " + ofDatabase + ", " + by("helm")},
	}
	all := append(lines(t, `
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: a}, spec: {selector: {a: b}}}
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b, `+by("kube-apiserver")+`}, subjects: [{name: job-controller, namespace: kube-system}]}`),
		revision(t, "db", 1, "id", "provisionerd", "{apiVersion: v1, kind: Secret, metadata: {name: db}}", "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook}}"))
	made := makersOf(all, spec.KindVCluster)
	require.Equal(t, byTemplateRelease, made.of(all[2]))
	for _, c := range cases {
		require.Equal(t, c.want, made.of(parse(t, "{apiVersion: "+c.kind+", metadata: {"+c.metadata+"}}")[0]), c.metadata)
	}
	plugin := parse(t, "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cni, namespace: kube-system, "+by("manager")+"}}")[0]
	require.Equal(t, []maker{byOwner, byCluster}, []maker{made.of(plugin), makersOf(nil, spec.KindClusterAPI).of(plugin)})
}

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString
	all := append(lines(t, `
{apiVersion: v1, kind: Secret, metadata: {name: agent, namespace: coder, `+workspaceLabel+`}, data: {CODER_AGENT_TOKEN: `+encoded([]byte("agents"))+`}}
{apiVersion: v1, kind: Secret, metadata: {name: copied-token, namespace: a}, data: {t: `+encoded([]byte("x agents x"))+`}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: copied-kubeconfig, namespace: a}, data: {t: "token: published"}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: binary, namespace: a}, binaryData: {t: `+encoded([]byte("x published"))+`}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: edited, namespace: a, `+workspaceLabel+`, `+by("provisionerd:id", "kubectl-edit")+`}}
{apiVersion: v1, kind: PersistentVolume, metadata: {name: nfs, `+by("kubectl-create")+`}}
{apiVersion: v1, kind: PersistentVolume, metadata: {name: provisioned, `+by("csi-provisioner")+`}}
{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: a}}
{apiVersion: v1, kind: Pod, metadata: {name: done, namespace: a}, status: {phase: Succeeded}}
{apiVersion: batch/v1, kind: Job, metadata: {name: migrated, namespace: a}, status: {conditions: [{type: Complete, status: "True"}]}}`),
		revision(t, "own", 1, "", "helm", "", ""), revision(t, "own", 2, "", "helm", "# agents", ""),
		revision(t, "secret", 1, "id", "provisionerd", "# agents", ""), revision(t, "db", 1, "id", "provisionerd", "", ""))
	got := selectObjects(all, makersOf(all, spec.KindVCluster), Choice{}, "published")
	require.Equal(t, []string{"bare", "db.v1"}, names(got.taken))
	require.Equal(t, []string{"Pod a/done", "Job a/migrated"}, got.ended)
	require.Equal(t, []string{"ConfigMap a/edited"}, got.edited)
	require.Equal(t, map[maker]int{byTemplate: 3}, got.others)
	require.Equal(t, []string{
		"Secret a/copied-token, which holds a token of the workspace",
		"ConfigMap a/copied-kubeconfig, which holds a token of the workspace",
		"ConfigMap a/binary, which holds a token of the workspace",
		"PersistentVolume nfs, since a clone would write to the same storage",
		"the record of the Helm release a/own, which holds a token of the workspace",
	}, got.missing)
}

func TestAKindThatNeedsConversionIsReadAsItIsStored(t *testing.T) {
	all := lines(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, spec: {group: a.test, names: {kind: Box}, versions: [{name: v2, served: true}, {name: v1, served: true, storage: true}]}}`)
	require.EqualValues(t, "a.test/v1 Box", storedKind("a.test/v2 Box", all))
	require.EqualValues(t, "a.test/v2 Bag", storedKind("a.test/v2 Bag", all))
}
