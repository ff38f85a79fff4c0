package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

func TestResetEmptiesAWreckedClusterOnceAndKeepsTheHome(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Resettable(t)).Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file && kubectl create configmap mine")
	w.MakeClaim(t, "default", "scratch")
	home := w.Identity(t)[harness.HomeClaim]
	w.Kubectl(t, harness.DeadWebhook("wreck", "configmaps, pods, deployments, secrets"))

	reset := w.Start(t, harness.Reset())
	require.Contains(t, reset.Log(), "destroys the claim default/scratch")
	require.NotContains(t, reset.Log(), "outside Coder")
	require.Equal(t, home, w.Identity(t)[harness.HomeClaim])
	require.Equal(t, "kept\nconfigmap/templates", w.Run(t, "cat ~/file && kubectl get configmap mine templates --ignore-not-found -o name"))
	require.Empty(t, w.Run(t, "kubectl get validatingwebhookconfigurations -o name"))
	w.AwaitSuccess(t, `test "$(kubectl get pvc -A -o jsonpath='{.items[*].metadata.name} {.items[*].status.phase}')" = "home Bound"`)
	require.Contains(t, w.Refused(t, "kubectl delete pvc home"), "its files would be lost")

	w.Run(t, "kubectl create configmap mine")
	w.Stop(t)
	w.Start(t)
	require.Equal(t, "kept\nconfigmap/mine", w.Run(t, "cat ~/file && kubectl get configmap mine -o name"))
}
