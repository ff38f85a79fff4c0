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
	lender := env.Push(t, harness.Minimal()).Workspace(t)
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

func TestExistingClusterLendsOneNamespace(t *testing.T) {
	t.Parallel()
	const given = "logins"
	cluster, kubeconfig := somebodysCluster(t)
	give(t, given)
	store := func(text string) {
		env.Host.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: team, namespace: %s}\nstringData: {config: %q}", given, text))
	}
	own := withDaemon(t, harness.DaemonOptions{Args: []string{"--given-namespaces=" + given}})
	w := own.Push(t, own.Shipped(t, "existing").Set("namespace", given)).Workspace(t)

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
	require.Empty(t, cluster.Pods(t, namespace))
	published.AwaitRefusal(t)
	w.Start(t)
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	requireRestores(t, own, w)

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
