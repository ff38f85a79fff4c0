package sandboxed

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

func TestExistingClusterIsLeftCleanWithoutTheRecord(t *testing.T) {
	t.Parallel()
	const given = "lost-logins"
	cluster, kubeconfig := somebodysCluster(t)
	give(t, given)
	env.Host.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: team, namespace: %s}\nstringData: {config: %q}", given, kubeconfig))
	own := withDaemon(t, harness.DaemonOptions{Args: []string{"--given-namespaces=" + given}})
	w := own.Push(t, own.Shipped(t, "existing").Set("namespace", given)).Workspace(t)
	published, namespace := own.Connect(t, w.Start(t).Kubeconfig()), "workspace-"+w.ID
	deleteRecord := func() {
		require.NoError(t, env.Host.CoreV1().Secrets(w.Namespace).Delete(t.Context(), "provisionerd", metav1.DeleteOptions{}))
	}

	deleteRecord()
	require.Contains(t, w.Stop(t).Log(), "record was lost")
	require.Empty(t, cluster.RunningPods(t, namespace))
	published.AwaitRefusal(t)

	deleteRecord()
	w.Delete(t)
	_, err := cluster.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err), "%v", err)
}

// This is how a control plane behaves whose certificates were rotated with no restart.
func TestClusterThatStopsAnsweringDuringAStopSleeps(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal()).Workspace(t)
	w.Start(t)
	var cut atomic.Bool
	t.Cleanup(env.Sandbox.InterceptInner(w.Namespace, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/pods") {
				cut.Store(true)
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(out, r)
		})
	}))
	stopped := w.Stop(t).Log()
	require.True(t, cut.Load())
	require.Contains(t, stopped, "put to sleep as it is")
	require.NotContains(t, stopped, "Timed out")
	require.Empty(t, env.Host.Pods(t, w.Namespace))
}

// A cluster with a default StorageClass writes it into a claim, which then waits for its first pod.
func TestPendingClaimWithADefaultedClassIsKept(t *testing.T) {
	t.Parallel()
	const class = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: waits%s}, provisioner: example.com/none}`
	w := env.Push(t, harness.Minimal()).Workspace(t)
	job := w.Begin(t, harness.Start)
	asked, resume := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(asked)
		select {
		case <-resume:
		case <-t.Context().Done():
		}
	})
	t.Cleanup(env.Sandbox.InterceptInner(w.Namespace, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/persistentvolumeclaims/home") {
				hold()
			}
			next.ServeHTTP(out, r)
		})
	}))
	job.AwaitLog(t, "API server is ready")
	<-asked

	inner := w.Inner(t)
	claims := inner.CoreV1().PersistentVolumeClaims("coder")
	inner.Apply(t, fmt.Sprintf(class, `, annotations: {storageclass.kubernetes.io/is-default-class: "true"}`))
	w.AwaitHostPods(t, 3)
	require.NoError(t, claims.Delete(t.Context(), "home", metav1.DeleteOptions{}))
	require.NoError(t, inner.CoreV1().Pods("coder").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	harness.Eventually(t, func(ctx context.Context) error {
		if _, err := claims.Get(ctx, "home", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the first claim remains: %w", err)
		}
		return nil
	})
	inner.Apply(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: home, namespace: coder}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	pending, err := claims.Get(t.Context(), "home", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "waits", *pending.Spec.StorageClassName)
	close(resume)

	job.AwaitLog(t, "Waiting for the agent's pod")
	env.Host.Apply(t, fmt.Sprintf(class, ""))
	job.Succeed(t)
	bound, err := claims.Get(t.Context(), "home", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, pending.UID, bound.UID)
}
