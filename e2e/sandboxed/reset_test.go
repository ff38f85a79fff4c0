package sandboxed

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

func TestAStartAfterAKilledResetOrDeleteDestroysNothingWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Bare, harness.Resettable(t))
	r.must(harness.Start)
	r.Run(t, "echo kept >~/file")
	home := r.Identity(t)[harness.HomeClaim]

	// resetKilledAt says whether the build made that write, and whether the cluster is empty after the next start.
	resetKilledAt := func(at point) (reached, emptied bool) {
		r.Run(t, "kubectl create configmap mine --dry-run=client -o yaml | kubectl apply -f -")
		r.MakeClaim(t, "default", "scratch")
		_, writes, reached := r.buildWithFault(killed, at, harness.Start, harness.Reset())
		r.must(harness.Start)
		require.Equal(t, home, r.Identity(t)[harness.HomeClaim], writes)
		require.Equal(t, "kept\nconfigmap/templates", r.Run(t, "cat ~/file && kubectl get configmap templates -o name"), writes)
		left := strings.Fields(r.Run(t, "kubectl get configmap mine --ignore-not-found -o name && kubectl get pvc -n default -o name"))
		require.Contains(t, []string{"[]", "[configmap/mine persistentvolumeclaim/scratch]"}, fmt.Sprint(left), "half a reset after %q", writes)
		return reached, len(left) == 0
	}
	// This is the last write before the first claim is deleted.
	reached, emptied := resetKilledAt(write("patch persistentvolumeclaims/home-x-coder-x-workspace"))
	require.True(t, reached && !emptied)

	identity := r.Identity(t)
	_, writes, reached := r.buildWithFault(killed, write("apply secrets/provisionerd-release"), harness.Delete)
	require.True(t, reached, writes)
	require.Contains(t, r.must(harness.Start).Log(), "This start deletes nothing")
	require.Equal(t, identity, r.Identity(t))
	require.Equal(t, "kept\nconfigmap/mine", r.Run(t, "cat ~/file && kubectl get configmap mine -o name"))

	reached, emptied = resetKilledAt(write("delete persistentvolumeclaims/data-workspace-0"))
	require.True(t, reached && emptied)
	for n := 1; exhaustive() && reached; n++ {
		reached, _ = resetKilledAt(nth(n))
	}
}
