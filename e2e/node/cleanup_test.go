package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
	"github.com/coder-vcluster/provisionerd/e2e/internal/realnode"
)

// The node runs as root on developers' machines, so what it leaves there is tested too.
func TestKilledNodeLeavesNothingAfterARerun(t *testing.T) {
	t.Parallel()
	program, err := env.Checkout.Build(t.Context(), "e2e/cmd/node")
	require.NoError(t, err)
	instance := realnode.Instance(fmt.Sprint("killed-", os.Getpid()))
	up := func(log, until string) *process.Process {
		p, err := env.Scope.Start(process.Command{Name: log, Args: []string{program, "up", string(instance)}, Env: os.Environ()})
		require.NoError(t, err)
		t.Cleanup(func() { p.Stop(harness.Patience) })
		require.NoError(t, p.Await(t.Context(), func(context.Context) error {
			if !strings.Contains(p.Output(), until) {
				return fmt.Errorf("it has not said %q", until)
			}
			return nil
		}))
		return p
	}

	first := up("killed-node", "The node is ready")
	list, err := os.ReadFile(instance.Path("cgroups"))
	require.NoError(t, err)
	cgroups := strings.Fields(string(list))
	pods, err := filepath.Glob(cgroups[0] + "/kubepods/*/pod*")
	require.NoError(t, err)
	require.NotEmpty(t, pods, "CoreDNS runs in the node's cgroups")
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	require.NoError(t, err)
	require.NotContains(t, string(mounts), string(instance))
	first.Kill()

	second := up("rerun-node", "Starting the node")
	second.Signal(syscall.SIGTERM)
	<-second.Done()
	// The kernel removes only a cgroup that has no process, and a namespace ends with its last process.
	for _, dir := range append(cgroups, instance.Path("")) {
		require.NoDirExists(t, dir, second.Output())
	}
}
