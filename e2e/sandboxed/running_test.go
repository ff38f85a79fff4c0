package sandboxed

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/node"
)

func TestStartEndsWhenTheContainerRunsAndNotWhenItsStatusSaysSo(t *testing.T) {
	t.Parallel()
	running := func(script string) harness.Source {
		return harness.Minimal().Insert(t, "workspace_pod.dev", fmt.Sprintf(`patch = yamlencode({
  metadata = { annotations = { %q = "true" } }
  spec     = { containers = [{ name = "dev", command = ["sh", "-c", %q], args = [] }] }
})`, node.Unreported, script))
	}
	template := env.Push(t, running("trap exit TERM; sleep 600 & wait"))
	w := template.Workspace(t)
	w.Start(t)
	require.Equal(t, corev1.PodPending, w.AgentPods(t)[0].Status.Phase)

	template.Push(t, running("exit 3"))
	require.Contains(t, w.Begin(t, harness.Start, harness.Update).Fail(t).Error, "container dev exits with code 3")
}
