package scenarios

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

type spare struct{ Template, Namespace, State string }

func TestANewWorkspaceTakesASpareAndBeginsTheNext(t *testing.T) {
	t.Parallel()
	source := harness.Minimal().Insert(t, "workspace_pod.dev", "env = { HOST = workspace_cluster.main.namespace }").Insert(t, "workspace_cluster.main", `
vcluster { spares = 1 }
expose {
  type   = "ingress"
  domain = "clusters.example.com"
}`)
	template := env.Push(t, source)
	spares := func() []spare {
		return slices.DeleteFunc(harness.Rows[spare](t, env.Command(t, "spares", "--output=json")), func(s spare) bool { return s.Template != template.Name })
	}
	if slices.Contains(env.Environ(nil), "PROVISIONERD_INSTALLER=provider") {
		require.Contains(t, env.Exec(t, nil, env.Binary, "spares", "fill", "--template", template.Name).Stderr, "spares need the built-in installer")
		return
	}
	env.Command(t, "spares", "fill", "--template", template.Name)
	harness.Eventually(t, func(context.Context) error {
		if spares()[0].State != "running" {
			return errors.New("the spare does not run")
		}
		return nil
	})
	namespace := spares()[0].Namespace
	routes, err := env.Host.NetworkingV1().Ingresses(namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, routes.Items, "nothing leads to a spare")
	before, err := env.Host.CoreV1().Pods(namespace).Get(t.Context(), "workspace-0", metav1.GetOptions{})
	require.NoError(t, err)

	w := template.Workspace(t)
	started := w.Start(t)
	w.Namespace = namespace
	require.Contains(t, started.Log(), "Taking a spare")
	require.Equal(t, namespace, w.Run(t, "echo kept >~/file && echo $HOST"))
	after, err := env.Host.CoreV1().Pods(namespace).Get(t.Context(), "workspace-0", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, before.UID, after.UID)
	proxy := env.StartPassthrough(t, w.ID+".clusters.example.com", "workspace."+namespace+":443")
	harness.Eventually(t, proxy.Connect(t, env.Connect(t, started.Kubeconfig()).Config).Probe)
	require.Regexp(t, `(?s)\(spare\).*Spares: \d+ waiting, [1-9]`, env.Command(t, "list"))
	require.Len(t, spares(), 1)
	require.NotEqual(t, namespace, spares()[0].Namespace)

	template.Push(t, harness.Minimal())
	env.Command(t, "spares", "fill", "--template", template.Name)
	require.Empty(t, spares())
	w.Stop(t)
	w.Start(t, harness.Update)
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
}
