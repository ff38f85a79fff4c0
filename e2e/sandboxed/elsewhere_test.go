package sandboxed

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// somebodysCluster returns a running cluster, and its administrator's kubeconfig.
func somebodysCluster(t *testing.T) (*harness.Cluster, string) {
	// The limit of an agent in it is as large as the default room.
	lender := env.Push(t, harness.Minimal().Insert(t, "workspace_cluster.main", `isolation { headroom = { "limits.memory" = "100Gi" } }`)).Workspace(t)
	kubeconfig := lender.Start(t).Kubeconfig()
	return env.Connect(t, kubeconfig), kubeconfig
}

// requireRestores takes a snapshot, changes a file and an object, and gets both back.
func requireRestores(t *testing.T, own *harness.Env, w *harness.Workspace) {
	file := filepath.Join(own.WriteFiles(t, nil), "snapshot")
	run := func(args ...string) {
		result := own.Exec(t, nil, own.Binary, append(args, w.Name, "--file", file, own.Route())...)
		require.Zero(t, result.Code, result.Stderr)
	}
	w.Run(t, "echo then >~/note && kubectl create configmap note --from-literal=time=then")
	run("snapshot")
	w.Run(t, "echo now >~/note && kubectl delete configmap note")
	run("restore", "--yes")
	require.Equal(t, "then then", w.Run(t, "echo $(cat ~/note) $(kubectl get configmap note -o jsonpath={.data.time})"))
}

// withMoreThanTheOwnersRights adds a release and a manifest that the role admin may not apply, and one of each that it may.
func withMoreThanTheOwnersRights(source harness.Source) harness.Source {
	return source.With("more.tf", `
resource "helm_release" "narrow" {
  name  = "narrow"
  chart = "./narrow"
}
resource "helm_release" "wide" {
  name  = "wide"
  chart = "./wide"
}
resource "workspace_manifest" "more" {
  content = "{apiVersion: v1, kind: ConfigMap, metadata: {name: manifest}}\n---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: more}}"
}`).
		With("narrow/Chart.yaml", "{apiVersion: v2, name: narrow, version: 1.0.0}").
		With("narrow/templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: narrow}}").
		With("wide/Chart.yaml", "{apiVersion: v2, name: wide, version: 1.0.0}").
		With("wide/templates/a.yaml", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide}}")
}

// requireOwnerIsConfined tries what the role admin would allow, and what would open the network.
func requireOwnerIsConfined(t *testing.T, w *harness.Workspace) {
	create := func(object string) string { return "echo '" + object + "' | kubectl create -f -" }
	policy := func(egress string) string {
		return create("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: own}, spec: {podSelector: {}, egress: [" + egress + "]}}")
	}
	for command, want := range map[string]string{
		"kubectl delete networkpolicy workspace":                                         "only its template changes it",
		`kubectl patch networkpolicy workspace --type=merge -p '{"spec":{"egress":[]}}'`: "only its template changes it",
		policy("{}"): "only to the workspace's own pods",
		policy("{to: [{namespaceSelector: {}}]}"):       "only to the workspace's own pods",
		policy("{to: [{ipBlock: {cidr: 10.0.0.0/8}}]}"): "only to the workspace's own pods",
		create("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {externalIPs: [192.0.2.1], ports: [{port: 80}]}}"): "may not have externalIPs",
		"kubectl create service externalname b --external-name=db.coder.svc":                                                  "may not be an ExternalName",
	} {
		require.Contains(t, w.Refused(t, command), want)
	}
	w.Run(t, policy("{to: [{podSelector: {}}]}")+" && kubectl delete networkpolicy own")
}

func TestExistingClusterLendsOneNamespace(t *testing.T) {
	t.Parallel()
	const given = "logins"
	cluster, kubeconfig := somebodysCluster(t)
	give(t, given)
	store := func(text string) {
		env.Host.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: team, namespace: %s}\nstringData: {config: %q}", given, text))
	}
	own := withDaemon(t, harness.DaemonOptions{Args: []string{"--given-namespaces=" + given}})
	source := own.Shipped(t, "existing").Set("namespace", given)
	template := own.Push(t, source)
	w := template.Workspace(t)

	require.Contains(t, w.Begin(t, harness.Start).Fail(t).Error, "Secret logins/team: there is no such Secret")
	for user, want := range map[string]string{
		"exec: {apiVersion: client.authentication.k8s.io/v1, command: login}": "exec or auth plugin",
		"tokenFile: token": "refers to files",
	} {
		store(strings.Replace(kubeconfig, "    token: ", "    "+user+"\n    token: ", 1))
		require.Contains(t, w.Begin(t, harness.Start).Fail(t).Error, want)
	}

	store(kubeconfig)
	published := own.Connect(t, w.Start(t).Kubeconfig())
	namespace := "workspace-" + w.ID
	require.Len(t, published.Pods(t, namespace), 1)
	require.True(t, apierrors.IsForbidden(published.Probe(t.Context())))
	require.Equal(t, "yes no", w.Run(t, "echo kept >~/file; echo $(kubectl auth can-i create pods) $(kubectl auth can-i get pods -n coder)"))

	w.Stop(t)
	require.Empty(t, cluster.RunningPods(t, namespace))
	published.AwaitRefusal(t)
	w.Start(t)
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	requireRestores(t, own, w)
	requireOwnerIsConfined(t, w)

	template.Push(t, withMoreThanTheOwnersRights(source))
	log := w.Start(t, harness.Update).Log()
	require.Regexp(t, `helm_release.wide.*provisionerd-template" cannot \w+ resource "clusterroles"`, log)
	require.Regexp(t, `ResourceQuota \S+/more was not applied.*provisionerd-template" cannot`, log)
	require.Equal(t, "configmap/manifest\nconfigmap/narrow", w.Run(t, "kubectl get configmap manifest narrow -o name"))

	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
	_, err := cluster.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err))
	require.Len(t, cluster.Pods(t, "coder"), 1, "the cluster's own pod")
}

func TestImportedClusterKeepsItsTokenUntilRotated(t *testing.T) {
	t.Parallel()
	cluster, kubeconfig := somebodysCluster(t)
	owner := map[string]string{"KUBECONFIG": env.WriteFiles(t, map[string]string{"config": kubeconfig}) + "/config", "PATH": env.Sandbox.Path}
	run := func(command string) {
		result := env.Exec(t, owner, "sh", "-c", command)
		require.Zero(t, result.Code, result.Stderr)
	}
	own := withDaemon(t, harness.DaemonOptions{Env: map[string]string{"KUBECONFIG": ""}})
	template := own.Push(t, own.Shipped(t, "imported"))
	require.Empty(t, template.Import.Metadata("workspace_cluster", "import command").Value)
	w := template.Workspace(t)

	command := w.Start(t).Metadata("workspace_cluster", "import command")
	require.True(t, command.Sensitive)
	run(command.Value)
	token := w.Run(t, "echo kept >~/file; echo $CODER_AGENT_TOKEN")
	w.Stop(t)
	require.Equal(t, command, w.Start(t).Metadata("workspace_cluster", "import command"))
	require.Equal(t, token, w.Run(t, "echo $CODER_AGENT_TOKEN"))

	run(w.Start(t, harness.Parameter("rotation", "2")).Metadata("workspace_cluster", "import command").Value)
	require.NotEqual(t, token, w.Run(t, "echo $CODER_AGENT_TOKEN"))
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))

	deleted := w.Delete(t)
	require.NotContains(t, string(deleted.State), "tokens")
	require.Contains(t, deleted.Log(), "kubectl delete namespace workspace-"+w.ID)
	run("kubectl delete namespace --wait=false workspace-" + w.ID)
	harness.Eventually(t, func(context.Context) error {
		if len(cluster.Pods(t, "workspace-"+w.ID)) > 0 {
			return errors.New("the agent's pod remains")
		}
		return nil
	})
}
