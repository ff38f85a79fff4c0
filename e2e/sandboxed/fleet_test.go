package sandboxed

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

func TestWorkspacesStayInTheirManagementClusters(t *testing.T) {
	t.Parallel()
	second := env.WithOwnHost(t, sandbox.Bare)
	var down atomic.Bool
	us := second.ProxyHost(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				refuse(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "down")
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	settings := map[string]string{"KUBECONFIG": "", "PROVISIONERD_INSTALLER": "auto", "PROVISIONERD_MANAGEMENT_CLUSTERS": "eu=" + env.Kubeconfig + ",us=" + us}
	own := withDaemon(t, harness.DaemonOptions{Env: settings})
	operate := func(args ...string) harness.Result { return own.Exec(t, settings, own.Binary, args...) }
	template := own.Push(t, own.Shipped(t, "regions"))

	far, near := template.Workspace(t), template.Workspace(t)
	require.Equal(t, "us", far.Start(t, harness.Parameter("region", "us")).Metadata("workspace_cluster", "management cluster").Value)
	require.NotEmpty(t, second.Host.Pods(t, far.Namespace))
	far.Run(t, "echo kept >~/file")
	far.Stop(t)
	moved := far.Start(t, harness.Parameter("region", "eu"), harness.State(nil))
	require.Contains(t, moved.Log(), `does not move to "eu"`)
	require.Equal(t, "kept", far.Run(t, "cat ~/file"))
	require.Empty(t, far.Leftovers(t), "in the other management cluster")
	require.Zero(t, operate("doctor", "--read-only").Code)

	// The operator mixes the two kubeconfigs up.
	own.Daemon.Stop(harness.Patience)
	awaitNoDaemon(t, own)
	mixedUp := own.StartDaemon(t, harness.DaemonOptions{Env: map[string]string{
		"KUBECONFIG": "", "PROVISIONERD_INSTALLER": "auto", "PROVISIONERD_MANAGEMENT_CLUSTERS": "us=" + env.Kubeconfig + ",eu=" + us,
	}})
	for _, transition := range transitions {
		require.Contains(t, far.Begin(t, transition).Fail(t).Error, "the workspace was made on another management cluster")
	}
	require.Empty(t, far.Leftovers(t), "no twin")
	require.NotEmpty(t, second.Host.Pods(t, far.Namespace))
	mixedUp.Stop(harness.Patience)
	awaitNoDaemon(t, own)
	own.StartDaemon(t, harness.DaemonOptions{Env: settings})

	down.Store(true)
	near.Start(t)
	listed := operate("list")
	require.Regexp(t, "eu/"+near.Namespace+" +running", listed.Stdout)
	require.Contains(t, listed.Stderr, "management cluster us")
	require.Equal(t, 1, listed.Code)
	require.Regexp(t, `(?s)ok +Kubernetes \(eu\).*fail +Kubernetes \(us\)`, operate("doctor", "--read-only").Stdout)
	near.Delete(t)
	require.Empty(t, near.Leftovers(t))

	down.Store(false)
	far.Delete(t, harness.Orphan)
	require.Regexp(t, "us/"+far.Namespace+" .* deleted", operate("gc", "--delete").Stdout)
	require.Empty(t, second.Host.Pods(t, far.Namespace))
}
