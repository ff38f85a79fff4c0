package node

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/realnode"
)

func TestAWorkspaceIsPlacedAndOutlastsADrain(t *testing.T) {
	t.Parallel()
	addToPool := func(node string) {
		harness.Eventually(t, func(ctx context.Context) error {
			_, err := env.Host.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, []byte(`{"metadata": {"labels": {"pool": "dev"}}}`), metav1.PatchOptions{})
			return err
		})
	}
	require.NoError(t, env.Node.AddSecondNode())
	addToPool(realnode.SecondNodeName)
	w := env.Push(t, harness.OnNode(t, realnode.GNUImage).Insert(t, "workspace_cluster.main", `
storage_class = "`+realnode.AttachedClass+`"
node_selector = { pool = "dev" }
toleration {
  key   = "dedicated"
  value = "second"
}`)).Workspace(t)
	w.Start(t)
	w.AwaitSuccess(t, "echo kept >~/file && kubectl get pods")
	require.Equal(t, realnode.SecondNodeName, env.Host.RunningPods(t, w.LentNamespace())[0].Spec.NodeName)

	addToPool(realnode.NodeName)
	drained := env.Exec(t, map[string]string{"KUBECONFIG": env.Node.Kubeconfig()}, harness.Tool(t, "kubectl"), "drain", realnode.SecondNodeName, "--timeout=4m")
	require.Zero(t, drained.Code, drained.Stderr)
	harness.Eventually(t, func(context.Context) error {
		if pods := env.Host.RunningPods(t, w.LentNamespace()); len(pods) != 1 || pods[0].Spec.NodeName != realnode.NodeName {
			return errors.New("the agent has not moved")
		}
		return nil
	})
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	w.Delete(t)
}
