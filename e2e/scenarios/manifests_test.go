package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// The objects come before the namespace and the definition that they need.
const application = `# A comment, and an empty document.
---
---
apiVersion: v1
kind: List
items:
  - {apiVersion: example.com/v1, kind: Widget, metadata: {name: one, namespace: app}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: app}, data: {colour: red}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: app}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: app}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

func TestManifestsAreAppliedInOrderAndPrunedOfAllButData(t *testing.T) {
	t.Parallel()
	source := harness.Minimal().Insert(t, "workspace_pod.dev", "env = { PASSWORD = random_password.app.result }").With("app.yaml", application).With("manifests.tf", `
resource "random_password" "app" { length = 12 }
resource "workspace_manifest" "app" {
  content = file("${path.module}/app.yaml")
}
resource "workspace_manifest" "host" {
  target  = "host"
  content = yamlencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "outside" } })
}`)
	template := env.Push(t, source)
	w := template.Workspace(t)
	w.Start(t)
	require.Equal(t, "widget.example.com/one\nconfigmap/settings", w.Run(t, "kubectl -n app get widget/one configmap/settings -o name"))
	hostMaps := env.Host.CoreV1().ConfigMaps(w.Namespace)
	_, err := hostMaps.Get(t.Context(), "outside", metav1.GetOptions{})
	require.NoError(t, err)

	// The owner's pod asks for more memory than the default limit.
	w.Run(t, `kubectl -n app run large --image `+harness.Image+` --override-type strategic --overrides '{"spec": {"terminationGracePeriodSeconds": 1,
		"containers": [{"name": "large", "resources": {"requests": {"memory": "1100Mi"}}}]}}' --command -- sleep 3600 && kubectl -n app wait --for condition=Ready pod/large --timeout 2m`)

	// A server-side apply restores the template's fields, and leaves the owner's.
	w.Run(t, `kubectl -n app patch configmap settings -p '{"data":{"colour":"blue","mine":"yes"}}'`)
	w.Start(t)
	require.Equal(t, `{"colour":"red","mine":"yes"}`, w.Run(t, "kubectl -n app get configmap settings -o jsonpath={.data}"))

	password := w.Run(t, "printenv PASSWORD")

	// Only the API server finds the fault of the renamed object.
	template.Push(t, harness.Minimal().With("manifests.tf", `
resource "workspace_manifest" "app" {
  content = yamlencode({ apiVersion = "v1", kind = "Service", metadata = { name = "renamed", namespace = "app" }, spec = { clusterIP = "nonsense", ports = [{ port = 80 }] } })
}`))
	require.Regexp(t, `(?s)app/renamed was not applied.*The template is at fault.*is kept until.*ConfigMap app/settings`,
		w.Start(t, harness.Update).Metadata("workspace_pod", "trouble").Value)
	require.Equal(t, "widget.example.com/one\nconfigmap/settings", w.Run(t, "kubectl -n app get widget/one configmap/settings -o name"))
	template.Push(t, source)
	w.Start(t, harness.Update)
	require.Equal(t, password, w.Run(t, "printenv PASSWORD"), "what was kept still needs it")

	template.Push(t, harness.Minimal())
	pruned := w.Start(t, harness.Update)
	require.Equal(t, "persistentvolumeclaim/data\nnamespace/app\ncustomresourcedefinition.apiextensions.k8s.io/widgets.example.com",
		w.Run(t, "kubectl -n app get --ignore-not-found -o name widget/one configmap/settings pvc/data namespace/app crd/widgets.example.com"))
	require.Contains(t, pruned.Log(), "PersistentVolumeClaim app/data is no longer in the template. It is kept")
	_, err = hostMaps.Get(t.Context(), "outside", metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err), "%v", err)
}
