package sandboxed

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

const operatorsSet = `
apiVersion: v1
kind: ConfigMap
metadata: {name: addon, namespace: %[1]s}
data:
  addon.yaml: "{apiVersion: v1, kind: ConfigMap, metadata: {name: from-operator, namespace: default}}"
---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata: {name: addon, namespace: %[1]s}
spec:
  clusterSelector: {matchLabels: {app.kubernetes.io/managed-by: provisionerd}}
  resources: [{kind: ConfigMap, name: addon}]
`

func TestBuiltInInstallerMakesAClusterOfClusterAPI(t *testing.T) {
	t.Parallel()
	own := withDaemon(t, env.Finding(t, harness.WithClusterAPI))
	w := own.Push(t, harness.Minimal()).Workspace(t)
	w.Start(t)
	require.Empty(t, w.Objects(t, harness.VClusters))
	require.True(t, w.DeliveredByResourceSet(t))
	w.Run(t, "echo kept >~/file")

	env.Host.Apply(t, fmt.Sprintf(operatorsSet, w.Namespace))
	inner := w.Inner(t)
	harness.Eventually(t, func(ctx context.Context) error {
		if phase, _, _ := unstructured.NestedString(w.Objects(t, harness.Clusters)[0].Object, "status", "phase"); phase != "Provisioned" {
			return fmt.Errorf("the Cluster's phase is %q", phase)
		}
		_, err := inner.CoreV1().ConfigMaps("default").Get(ctx, "from-operator", metav1.GetOptions{})
		return err
	})

	// Under the provider, this would destroy the data.
	require.NoError(t, env.Host.Dynamic.Resource(harness.Clusters).Namespace(w.Namespace).Delete(t.Context(), "workspace", metav1.DeleteOptions{}))
	w.Start(t)
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	require.Len(t, w.Objects(t, harness.Clusters), 1)
	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
}

func TestOnlyANewChartNeedsTheRepository(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Bare, harness.Minimal())
	cache := r.env.WriteFiles(t, nil)
	restart := func(cache string, online bool) {
		r.env.Daemon.Kill()
		if r.options.Env["PROVISIONERD_CHART_CACHE"] = cache; !online {
			r.options.Env["HTTPS_PROXY"] = "http://127.0.0.1:1"
		}
		r.restart()
	}
	restart(cache, true)
	r.must(harness.Start)
	r.Run(t, "echo kept >~/file")

	restart(r.env.WriteFiles(t, nil), false)
	r.must(harness.Stop)
	r.must(harness.Start)
	r.template.Push(t, harness.Minimal().Insert(t, "workspace_cluster.main", `vcluster { kubernetes_version = "1.34.4" }`))
	r.must(harness.Start, harness.Update)
	require.Equal(t, "kept", r.Run(t, "cat ~/file"))
	r.must(harness.Delete)

	second := r.template.Workspace(t)
	require.Regexp(t, `(?s)Chart vcluster \S+ from https://.*connection refused.*can reach the repository`, second.Begin(t, harness.Start).Fail(t).Told())
	restart(cache, false)
	second.Start(t)
}

func TestProvidersWorkspaceSaysWhatToDoOnceTheProviderIsGone(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.WithProvider, harness.Minimal())
	r.must(harness.Start)
	r.Run(t, "echo kept >~/file")
	r.switchTo(harness.WithClusterAPI)
	r.must(harness.Start)
	require.Len(t, r.Objects(t, harness.VClusters), 1, "the default setting takes nothing over")
	r.switchTo(harness.Bare)
	require.Contains(t, r.begin(harness.Start).Fail(t).Told(), "--installer builtin")
	require.Contains(t, r.Identity(t), harness.HomeClaim)
}
