package sandboxed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// Both deletes reach the provisioner without state. Neither workspace gets as far as a control plane.
func TestADeleteTellsAKilledFirstBuildFromAnOrphan(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Bare, harness.Minimal())
	killedBuild, writes, reached := r.buildWithFault(killed, write("apply rolebindings/vc-workspace"), harness.Start)
	require.True(t, reached, writes)
	require.Empty(t, killedBuild.State)
	require.Contains(t, r.must(harness.Delete).Log(), "first build was killed")
	require.Empty(t, r.Leftovers(t))

	failed := r.env.Push(t, harness.WithBadValues(t)).Workspace(t)
	failed.Begin(t, harness.Start).Fail(t)
	require.Contains(t, failed.Delete(t, harness.Orphan).Log(), "provisionerd gc --delete --workspace "+failed.ID)
	require.NotEmpty(t, failed.Leftovers(t))
	r.env.Command(t, "gc", "--delete", "--workspace", failed.ID)
	require.Empty(t, failed.Leftovers(t))
}
