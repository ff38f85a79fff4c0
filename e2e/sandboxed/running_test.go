package sandboxed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

func TestAnAgentThatExitsAtOnceFailsTheStart(t *testing.T) {
	t.Parallel()
	source := harness.Minimal().Insert(t, "workspace_pod.dev",
		`patch = yamlencode({ spec = { containers = [{ name = "dev", command = ["sh", "-c", "exit 3"], args = [] }] } })`)
	failure := env.Push(t, source).Workspace(t).Begin(t, harness.Start).Fail(t)
	require.Contains(t, failure.Error, "container dev exits with code 3")
}
