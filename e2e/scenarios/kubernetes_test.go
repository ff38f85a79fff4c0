package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

const scratchAndJob = `
resource "kubernetes_persistent_volume_claim" "scratch" {
  count            = data.coder_workspace.me.start_count
  wait_until_bound = false
  metadata { name = "scratch" }
  spec {
    access_modes = ["ReadWriteOnce"]
    resources { requests = { storage = "1Gi" } }
  }
}

variable "exit" { default = 0 }

resource "kubernetes_job" "after" {
  count      = data.coder_workspace.me.start_count
  depends_on = [kubernetes_pod_v1.dev]
  metadata { name = "after" }
  spec {
    backoff_limit = 0
    template {
      metadata {}
      spec {
        container {
          name    = "main"
          image   = var.image
          command = ["sh", "-c", "echo the last words; exit ${var.exit}"]
        }
      }
    }
  }
}`

func TestATemplateForTerraformsProviderRunsWithOneLine(t *testing.T) {
	t.Parallel()
	source := env.Shipped(t, "kubernetes").With("more.tf", scratchAndJob).ForDaemon()
	template := env.Push(t, source)
	require.Contains(t, template.Import.Log(), "Claim goes at every stop")
	w := template.Workspace(t)
	created := w.Start(t)
	require.Len(t, created.Resource("kubernetes_pod_v1").Agents, 1)
	require.Contains(t, created.Log(), "provider blocks (kubernetes) are not read")
	const uids = "kubectl get -o 'jsonpath={.metadata.uid} ' -n workspaces configmap/settings; kubectl get -o 'jsonpath={.metadata.uid}' -n default pvc/scratch"
	require.Equal(t, "vi 1", w.Run(t, "echo kept >~/file; echo $EDITOR $(kubectl -n default get job after -o jsonpath={.status.succeeded})"))
	before := strings.Fields(w.Run(t, uids))
	require.Contains(t, w.Refused(t, "kubectl -n workspaces delete pvc --all --wait=false"), "its files would be lost")
	require.Contains(t, w.Refused(t, "kubectl delete namespace workspaces --wait=false"), "it holds the agent")

	require.NotContains(t, w.Stop(t).Log(), "Warning")
	require.Empty(t, w.AgentPods(t))
	require.NotContains(t, w.Identity(t), "PersistentVolumeClaim/scratch-x-default-x-workspace")

	template.Push(t, source.Replace(t, `access_modes = ["ReadWriteOnce"]`, `access_modes = ["ReadWriteMany"]`))
	require.Contains(t, w.Begin(t, harness.Start, harness.Update).Fail(t).Told(), "cannot change its access mode")

	// The pod's name follows the workspace's. The owner gets in, though the Job fails.
	template.Push(t, source.Set("exit", "3"))
	w.Rename(t, w.Name+"-2")
	updated := w.Start(t, harness.Update)
	require.Regexp(t, "(?s)Job after has failed.*exited with code 3.*the last words", updated.Metadata("kubernetes_pod_v1", "trouble").Value)
	require.Equal(t, "kept\ndeployment.apps/"+w.Name, w.Run(t, "cat ~/file; kubectl -n workspaces get deployments -o name"))
	for _, uid := range before {
		require.NotContains(t, w.Run(t, uids), uid)
	}
	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
}
