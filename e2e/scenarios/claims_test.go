package scenarios

import (
	"context"
	"errors"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

const showFile = "cat ~/file 2>/dev/null || echo none"

func TestCarelessDeleteIsRefusedAndAMeantOneIsTold(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal()).Workspace(t)
	kubeconfig := w.Start(t).Kubeconfig()
	w.Run(t, "echo kept >~/file")
	w.MakeClaim(t, "coder", "mine")

	refusal := w.Refused(t, "kubectl delete pvc --all")
	require.Contains(t, refusal, "its files would be lost")
	require.Equal(t, "persistentvolumeclaim/home", w.Run(t, "kubectl get pvc -o name"), "the owner's own claim goes")
	require.Contains(t, w.Refused(t, "kubectl delete deployments,replicasets,pods,secrets --all"), "you would lose your connection")
	require.Contains(t, w.Refused(t, "kubectl delete namespace coder"), "annotate namespaces/coder provisionerd/allow-delete=true")
	laptop := env.Connect(t, kubeconfig).CoreV1().PersistentVolumeClaims("coder")
	require.True(t, apierrors.IsForbidden(laptop.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})))
	require.Contains(t, w.Stop(t).Log(), "These claims do: the control plane's data-workspace-0, coder/home")
	w.Start(t)
	require.Equal(t, "kept", w.Run(t, showFile))

	w.Run(t, regexp.MustCompile(`first run: (.*)`).FindStringSubmatch(refusal)[1]+" && kubectl delete pvc home --wait=false")
	stopped := w.Stop(t).Log()
	require.Contains(t, stopped, "their files are lost once the pods that use them have ended: coder/home")
	require.NotContains(t, stopped, "data-workspace-0, coder/home")
	require.Contains(t, w.Start(t).Log(), `Volume "home" was deleted outside Coder, and its files are lost`)
	require.Equal(t, "none", w.Run(t, showFile))
}

func TestWhatAnAdministratorDeletesIsMadeAgain(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal()).Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file")
	w.MakeClaim(t, "default", "mine")
	identity, claims := w.Identity(t), env.Host.CoreV1().PersistentVolumeClaims(w.Namespace)

	require.NoError(t, w.Inner(t).AppsV1().Deployments("coder").Delete(t.Context(), "dev", metav1.DeleteOptions{}))
	// In the foreground, the Service is gone only once all that it owns is.
	services := env.Host.CoreV1().Services(w.Namespace)
	require.NoError(t, services.Delete(t.Context(), "workspace", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
	harness.Eventually(t, func(ctx context.Context) error {
		if _, err := services.Get(ctx, "workspace", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the Service remains"), err)
		}
		return nil
	})
	require.NotContains(t, w.Start(t).Log(), "files are lost")
	require.Equal(t, identity, w.Identity(t))
	require.Equal(t, "kept", w.Run(t, showFile))

	w.Stop(t)
	for _, name := range []string{"home-x-coder-x-workspace", "mine-x-default-x-workspace"} {
		require.NoError(t, claims.Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	woken := w.Start(t)
	require.Contains(t, woken.Log(), `Volume "home" was deleted outside Coder, and its files are lost`)
	require.Regexp(t, "^PersistentVolumeClaim default/mine: its PersistentVolume .* is gone", woken.Metadata("workspace_cluster", "trouble").Value)
	require.Equal(t, "none", w.Run(t, showFile+"; echo again >~/file"))

	require.NoError(t, w.Inner(t).CoreV1().Namespaces().Delete(t.Context(), "coder", metav1.DeleteOptions{}))
	require.Contains(t, w.Start(t).Log(), `Volume "home" was deleted outside Coder, and its files are lost`)
	require.Equal(t, "none", w.Run(t, showFile))
}

// stores holds the vcluster block of each backing store, by the claim that has its data.
var stores = map[string]string{
	"data-workspace-0":      "",
	"data-workspace-etcd-0": `vcluster { values = yamlencode({ controlPlane = { backingStore = { etcd = { deploy = { enabled = true } } } } }) }`,
}

func TestOwnersClaimsKeepTheirCluster(t *testing.T) {
	t.Parallel()
	for store, block := range stores {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			source := harness.WithoutVolume(t).Insert(t, "workspace_cluster.main", block)
			template := env.Push(t, source)
			w := template.Workspace(t)
			w.Start(t)
			w.MakeClaim(t, "default", "mine")
			identity := w.Identity(t)

			template.Push(t, source.Insert(t, "workspace_cluster.main", `on_stop = "delete"`))
			require.Regexp(t, "made to keep its data.*default/mine", w.Stop(t, harness.Update).Log())
			require.Equal(t, identity, w.Identity(t))
			require.Empty(t, env.Host.Pods(t, w.Namespace))
			w.Start(t)
			require.Contains(t, w.Stop(t).Log(), "made to keep its data", "also after a start of the new version")

			claims := env.Host.CoreV1().PersistentVolumeClaims(w.Namespace)
			require.NoError(t, claims.Delete(t.Context(), store, metav1.DeleteOptions{}))
			require.Contains(t, w.Begin(t, harness.Start).Fail(t).Told(), "an empty control plane would delete the claims default/mine")
			require.Empty(t, env.Host.Pods(t, w.Namespace))
		})
	}
}

func TestDiscardedClusterTakesAllItsClaims(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.WithoutVolume(t).Insert(t, "workspace_cluster.main", "on_stop = \"delete\"\n"+stores["data-workspace-etcd-0"])).Workspace(t)
	w.Start(t)
	w.MakeClaim(t, "default", "mine")
	require.Contains(t, w.Stop(t).Log(), "destroys the claims default/mine")
	require.Empty(t, w.Identity(t))
	require.Empty(t, env.Host.Pods(t, w.Namespace))
	copies, err := env.Host.CoreV1().Secrets(w.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "vcluster.loft.sh/managed-by"})
	require.NoError(t, err)
	require.Empty(t, copies.Items)
}

const statefulSetAndJob = `
variable "db" { default = true }
variable "branch" { default = "main" }

resource "workspace_manifest" "db" {
  count   = var.db ? 1 : 0
  content = <<-YAML
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db}
    spec:
      selector: {matchLabels: {app: db}}
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
      volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
      template:
        metadata: {labels: {app: db}}
        spec:
          terminationGracePeriodSeconds: 1
          containers: [{name: db, image: "${var.image}", command: [sleep, "3600"], volumeMounts: [{name: data, mountPath: /data}]}]
  YAML
}

resource "workspace_manifest" "clone" {
  content = <<-YAML
    apiVersion: batch/v1
    kind: Job
    metadata: {name: clone}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: clone, image: "${var.image}", command: [echo, "${var.branch}"]}]
  YAML
}`

func TestPruningKeepsClaimsAndAJobIsReplaced(t *testing.T) {
	t.Parallel()
	source := harness.Minimal().With("app.tf", statefulSetAndJob)
	template := env.Push(t, source)
	w := template.Workspace(t)
	w.Start(t)
	w.AwaitSuccess(t, "kubectl -n default get pvc data-db-0 -o jsonpath={.status.phase}{.metadata.ownerReferences} | grep -q Bound.*StatefulSet")
	identity := w.Identity(t)

	template.Push(t, source.Set("db", "false").Set("branch", "dev"))
	updated := w.Start(t, harness.Update)
	require.Contains(t, updated.Log(), "The claim default/data-db-0 would be deleted with StatefulSet default/db. It is kept")
	require.Zero(t, updated.Metadata("workspace_cluster", "trouble"))
	require.Equal(t, "dev", w.Run(t, "kubectl -n default get job clone -o jsonpath={..command[1]}"))
	w.AwaitSuccess(t, "! kubectl -n default get pod db-0")
	require.Equal(t, "data-db-0", w.Run(t, "kubectl -n default get pvc data-db-0 -o jsonpath={.metadata.name}{.metadata.deletionTimestamp}{.metadata.ownerReferences}"))
	require.Equal(t, identity, w.Identity(t))
}

func TestLastGoodVersionStartsAfterAFailedOne(t *testing.T) {
	t.Parallel()
	template := env.Push(t, harness.Minimal())
	w := template.Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file")

	template.Push(t, harness.Minimal().Replace(t, `"1Gi"`, `"2Gi"`).Set("image", "registry.invalid/absent"))
	require.Contains(t, w.Begin(t, harness.Start, harness.Update).Fail(t).Told(), "registry.invalid/absent")
	template.Push(t, harness.Minimal().Set("image", harness.Image))
	require.Contains(t, w.Start(t, harness.Update).Log(), `Volume "home" keeps its 2Gi and its files`)
	require.Equal(t, "kept", w.Run(t, showFile))
}

func TestGuardsHoldWithoutTheRecord(t *testing.T) {
	t.Parallel()
	template := env.Push(t, harness.Minimal())
	w := template.Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file")
	identity := w.Identity(t)
	deleteRecord := func() {
		require.NoError(t, env.Host.CoreV1().Secrets(w.Namespace).Delete(t.Context(), "provisionerd", metav1.DeleteOptions{}))
	}

	deleteRecord()
	for want, source := range map[string]harness.Source{
		"a downgrade to 1.33.4":                 harness.Minimal().Insert(t, "workspace_cluster.main", `vcluster { kubernetes_version = "1.33.4" }`),
		"cannot shrink to 500Mi":                harness.Minimal().Replace(t, `"1Gi"`, `"500Mi"`),
		"would destroy the workspace's volumes": harness.WithoutVolume(t).Insert(t, "workspace_cluster.main", `on_stop = "delete"`),
	} {
		template.Push(t, source)
		require.Contains(t, w.Begin(t, harness.Start, harness.Update).Fail(t).Told(), want)
	}
	require.Contains(t, w.Stop(t).Log(), "record was lost")
	require.Equal(t, identity, w.Identity(t))

	deleteRecord()
	template.Push(t, harness.Minimal())
	require.Contains(t, w.Start(t, harness.Update).Metadata("workspace_cluster", "trouble").Value, "Generated values, such as a random_password")
	require.Equal(t, "kept", w.Run(t, showFile))
	require.NotContains(t, w.Start(t).Log(), "record was lost")
}
