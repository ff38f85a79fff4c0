package bench

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

//go:embed testdata/by-hand.yaml
var byHandObjects string

// byHand is a workspace that no provisioner has touched.
type byHand struct {
	t         *scoped
	host      *harness.Cluster
	namespace string
}

func newByHand(t *scoped, env *harness.Env) byHand {
	return byHand{t, env.Host, "by-hand-" + strings.ToLower(rand.Text()[:8])}
}

func (h byHand) apply(controlPlanes, agents string) {
	h.host.Apply(h.t, strings.NewReplacer("NAMESPACE", h.namespace, "PLANES", controlPlanes, "AGENTS", agents).Replace(byHandObjects))
}

func (h byHand) scale(replicas int) {
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	_, err := h.host.AppsV1().StatefulSets(h.namespace).Patch(h.t.Context(), "workspace", types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(h.t, err)
}

// await waits until so many pods with a label run.
func (h byHand) await(selector string, want int) {
	// Evenly, so that the wait adds next to nothing to what is measured.
	require.NoError(h.t, wait.PollUntilContextTimeout(h.t.Context(), 100*time.Millisecond, harness.Patience, true, func(ctx context.Context) (bool, error) {
		pods, err := h.host.CoreV1().Pods(h.namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase=" + string(corev1.PodRunning)})
		return err == nil && len(pods.Items) == want, err
	}))
}

func (h byHand) create() time.Duration {
	began := time.Now()
	h.apply("1", "1")
	h.await(agentPods, 1)
	return time.Since(began)
}

func (h byHand) stop() {
	h.apply("1", "0")
	h.await(agentPods, 0)
	h.scale(0)
	h.await("app=vcluster", 0)
	require.NoError(h.t, h.host.CoreV1().Pods(h.namespace).DeleteCollection(h.t.Context(), *metav1.NewDeleteOptions(1), metav1.ListOptions{}))
}

func (h byHand) wake() time.Duration {
	began := time.Now()
	h.apply("1", "1")
	h.scale(1)
	h.await(agentPods, 1)
	return time.Since(began)
}

// remove deletes the Cluster first, as Helm's uninstall needs.
func (h byHand) remove() {
	clusters := h.host.Dynamic.Resource(harness.Clusters).Namespace(h.namespace)
	require.NoError(h.t, clusters.Delete(h.t.Context(), "workspace", metav1.DeleteOptions{}))
	harness.Eventually(h.t, func(ctx context.Context) error {
		if _, err := clusters.Get(ctx, "workspace", metav1.GetOptions{}); err == nil {
			return fmt.Errorf("the Cluster in %s remains", h.namespace)
		}
		return h.host.CoreV1().Namespaces().Delete(ctx, h.namespace, metav1.DeleteOptions{})
	})
}
