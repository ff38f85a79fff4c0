package sandboxed

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// liveThrough takes a workspace from create to delete, with a stop and a start between.
func liveThrough(t *testing.T, w *harness.Workspace) {
	w.Start(t)
	w.Run(t, "echo kept >~/file")
	w.Stop(t)
	require.Empty(t, env.Host.Pods(t, w.Namespace))
	w.Start(t)
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
}

// The tests that are not parallel change what all workspaces share.

func TestProviderMainWithClusterAPIV1beta1(t *testing.T) {
	env.Sandbox.Provider.Main.Store(true)
	defer env.Sandbox.Provider.Main.Store(false)
	own := withDaemon(t, behind(t, harness.Without("cluster.x-k8s.io/v1beta2", "addons.cluster.x-k8s.io/v1beta2")))
	liveThrough(t, own.Push(t, harness.Minimal()).Workspace(t))
}

func TestPausedProviderAndRestartedAPIServerAreWaitedFor(t *testing.T) {
	env.Sandbox.Provider.Paused.Store(true)
	defer env.Sandbox.Provider.Paused.Store(false)
	own := withDaemon(t, harness.DaemonOptions{})
	w := own.Push(t, harness.Minimal()).Workspace(t)
	job := w.Begin(t, harness.Start)
	job.AwaitLog(t, "Waiting for the vcluster provider")
	require.NoError(t, env.Sandbox.Host.RestartAPIServer(t.Context()))
	job.AwaitLog(t, "the vcluster provider has not acted on it")
	env.Sandbox.Provider.Paused.Store(false)
	job.Succeed(t)
	w.Run(t, "echo kept >~/file")

	// Sleep and wake need no provider.
	env.Sandbox.Provider.Paused.Store(true)
	w.Stop(t)
	w.Start(t)
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))

	// Uninstalling the provider deletes its VClusters, with nobody left to act on that. After 20 s a takeover saves the data.
	require.NoError(t, env.Host.Dynamic.Resource(harness.VClusters).Namespace(w.Namespace).Delete(t.Context(), "workspace", metav1.DeleteOptions{}))
	abandoned := time.After(21 * time.Second)
	w.Stop(t)
	own.Daemon.Kill()
	awaitNoDaemon(t, own)
	own.StartDaemon(t, env.Finding(t, harness.TakingOver))
	<-abandoned
	require.Contains(t, w.Start(t).Log(), "so it is kept")
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	require.Empty(t, w.Objects(t, harness.VClusters))
}

func TestThrottlingConflictsAndExpiredWatchesAreRiddenOut(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	random, met := rand.New(rand.NewPCG(5, 5)), map[string]int{}
	strikes := func(trouble string) bool {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(5) > 0 {
			return false
		}
		met[trouble]++
		return true
	}
	own := withDaemon(t, behind(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch watch := r.URL.Query().Has("watch"); {
			case strings.HasSuffix(r.URL.Path, "/portforward"):
				next.ServeHTTP(w, r)
			case watch && strikes("expired"):
				refuse(w, http.StatusGone, metav1.StatusReasonExpired, "too old resource version")
			case watch:
				ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
				defer cancel()
				next.ServeHTTP(w, r.WithContext(ctx))
			case strikes("throttled"):
				refuse(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, "try again later")
			case (r.Method == http.MethodPatch || r.Method == http.MethodPut) && strikes("conflict"):
				refuse(w, http.StatusConflict, metav1.StatusReasonConflict, "the object has been modified")
			default:
				next.ServeHTTP(w, r)
			}
		})
	}))
	liveThrough(t, own.Push(t, harness.Minimal()).Workspace(t))
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, met, 3)
}

func TestMissingCRDsAndRightsAreExplained(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options harness.DaemonOptions
		told    []string
	}{
		"Cluster API": {behind(t, harness.Without("cluster.x-k8s.io/")), []string{"Cluster: ", "CRD is missing", "--installer builtin"}},
		"provider":    {env.Finding(t, harness.Setup{Installer: "provider", Hidden: harness.Bare.Hidden}), []string{"VCluster: ", "CRD is missing", "--installer auto"}},
		"RBAC": {
			harness.DaemonOptions{Env: map[string]string{"PROVISIONERD_WORKSPACE_ROLE": ""}},
			[]string{"Secret coder-", `cannot get resource "secrets"`, "provisionerd doctor"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failed := withDaemon(t, c.options).Push(t, harness.Minimal()).Workspace(t).Begin(t, harness.Start).Fail(t)
			for _, part := range c.told {
				require.Contains(t, failed.Error, part)
			}
		})
	}
}

func TestForeignObjectsAreNotAdopted(t *testing.T) {
	t.Parallel()
	own := env.WithOwnCoder(t, coderd.Options{})
	importer := own.StartDaemon(t, harness.DaemonOptions{})
	w := own.Push(t, harness.Minimal()).Workspace(t)
	importer.Kill()
	harness.Eventually(t, func(context.Context) error {
		if len(own.Coderd.Daemons()) > 0 {
			return errors.New("the daemon is still connected")
		}
		return nil
	})
	job := w.Begin(t, harness.Start)
	env.Host.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+w.Namespace+"}}")
	own.StartDaemon(t, harness.DaemonOptions{})

	require.Contains(t, job.Fail(t).Error, "was not made for this workspace")
	w.Delete(t)
	require.Equal(t, []string{"namespaces/" + w.Namespace}, w.Leftovers(t))
}

func TestLostStateIsRestored(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal().With("password.tf", `resource "random_password" "p" { length = 20 }`).
		Insert(t, "workspace_pod.dev", "env = { PASSWORD = random_password.p.result }")).Workspace(t)
	w.Start(t)
	password, identity := w.Run(t, `echo kept >~/file && printenv PASSWORD`), w.Identity(t)

	require.Contains(t, string(w.Stop(t, harness.State(nil)).State), w.Namespace)
	require.Empty(t, env.Host.Pods(t, w.Namespace))
	require.Contains(t, string(w.Start(t, harness.State(nil)).State), w.Namespace)
	require.Equal(t, "kept\n"+password, w.Run(t, "cat ~/file && printenv PASSWORD"))
	require.Equal(t, identity, w.Identity(t))
	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
}
