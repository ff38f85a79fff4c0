package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// One value is needed to make the pod, and one can be made only once the cluster runs.
// The manifest is larger than the Secret in which ignore_changes keeps it.
const remembering = `
resource "random_password" "early" {
  length = 20
}

resource "random_password" "late" {
  length  = 20
  keepers = { endpoint = workspace_cluster.main.endpoint }
}

resource "coder_env" "late" {
  agent_id = coder_agent.main.id
  name     = "LATE"
  value    = random_password.late.result
}

resource "workspace_manifest" "large" {
  content = "# ${format("%1500000s", "")}\n{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}"
  lifecycle { ignore_changes = [content] }
}
`

func TestWorkspaceRemembersItsValues(t *testing.T) {
	t.Parallel()
	const show = `echo "${EARLY:?} ${LATE:?}"`
	first := harness.Minimal().With("values.tf", remembering).Insert(t, "workspace_pod.dev", "env = { EARLY = random_password.early.result }")
	template := env.Push(t, first)
	w := template.Workspace(t)
	w.Start(t)
	values := w.Run(t, show)

	// This version replaces one value and removes the other, and fails once it has begun to apply.
	template.Push(t, harness.Minimal().With("values.tf", `
		resource "random_password" "early" { length = 30 }
		resource "workspace_manifest" "unserved" {
		  target  = "host"
		  content = "{apiVersion: v9, kind: ConfigMap, metadata: {name: a}}"
		}`))
	require.Contains(t, w.Begin(t, harness.Start, harness.Update).Fail(t).Told(), "v9")
	w.Stop(t)

	template.Push(t, first.With("values.tf", strings.Replace(remembering, "name: first", "name: second", 1)).
		Insert(t, "workspace_volume.home", "storage_class = \"other\"\nlifecycle { ignore_changes = [storage_class] }"))
	w.Start(t, harness.Update)
	require.Equal(t, values, w.Run(t, show))
	_, err := w.Inner(t).CoreV1().ConfigMaps("default").Get(t.Context(), "first", metav1.GetOptions{})
	require.NoError(t, err)
}
