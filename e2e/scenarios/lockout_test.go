package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// checkAccess checks that the owner has the agent and the kubeconfig, and is told of each trouble in all three places.
func checkAccess(t *testing.T, w *harness.Workspace, started coder.Report, troubles ...string) {
	t.Helper()
	require.Equal(t, "kept", w.Run(t, showFile))
	require.NoError(t, env.Connect(t, started.Kubeconfig()).Probe(t.Context()))
	type row struct {
		Namespace string
		Troubles  []string
	}
	var listed string
	for _, r := range harness.Rows[row](t, env.Command(t, "list", "-o", "json")) {
		if r.Namespace == w.Namespace {
			listed = strings.Join(r.Troubles, "\n")
		}
	}
	for _, trouble := range troubles {
		require.Contains(t, started.Log(), trouble)
		require.Contains(t, started.Metadata("workspace_pod", "trouble").Value, trouble)
		require.Contains(t, listed, trouble)
	}
	if len(troubles) == 0 {
		require.Empty(t, listed+started.Metadata("workspace_pod", "trouble").Value)
	}
}

func withObjects(objects ...string) harness.Source {
	return harness.Minimal().With("app.yaml", strings.Join(objects, "\n---\n")).
		With("app.tf", `resource "workspace_manifest" "app" { content = file("${path.module}/app.yaml") }`)
}

func TestObjectsThatTheOwnerHasChangedAreSkipped(t *testing.T) {
	t.Parallel()
	const (
		claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db, namespace: default}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
		space = `{apiVersion: v1, kind: Namespace, metadata: {name: app}}`
	)
	configMap := func(namespace, name string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, data: {from: template}}`, namespace, name)
	}
	template := env.Push(t, withObjects(claim, space))
	w := template.Workspace(t)
	w.Start(t)
	w.MakeClaim(t, "default", "db")
	w.Kubectl(t, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: app, name: held, finalizers: [example.com/never]}}`)
	w.Run(t, `echo kept >~/file && kubectl -n default create configmap taken --from-literal=from=owner && kubectl delete namespace app --wait=false &&
		kubectl -n default patch pvc db -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'`)

	template.Push(t, withObjects(claim, space, configMap("app", "settings"), configMap("default", "taken"), configMap("default", "free")))
	checkAccess(t, w, w.Start(t, harness.Update), "PersistentVolumeClaim default/db was not applied",
		"ConfigMap default/taken was not applied", "Namespace app was not applied", "ConfigMap app/settings was not applied")
	require.Equal(t, "owner template", w.Run(t, "kubectl -n default get configmap taken free -o jsonpath={..data.from}"))

	w.Run(t, `kubectl -n default delete configmap taken && kubectl -n app patch configmap held -p '{"metadata":{"finalizers":null}}'`)
	template.Push(t, withObjects(space, configMap("app", "settings"), configMap("default", "taken")))
	checkAccess(t, w, w.Start(t, harness.Update))
}

// refusingPolicy keeps every pod from being made.
const refusingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-pods}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-pods}
spec: {policyName: no-pods, validationActions: [Deny]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: tiny, namespace: coder}
spec: {limits: [{type: Pod, max: {memory: 1Mi}}]}`

func TestOwnersAdmissionRulesDoNotKeepTheAgentOut(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal()).Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file")
	w.Kubectl(t, refusingPolicy+"\n---"+harness.DeadWebhook("dead", "deployments, serviceaccounts"))
	w.AwaitSuccess(t, "! kubectl -n default create serviceaccount probe --dry-run=server")

	require.Contains(t, w.Stop(t).Log(), `"dead.example.com" was in the agent's way`)
	require.Empty(t, env.Host.Pods(t, w.Namespace))
	checkAccess(t, w, w.Start(t), `"dead.example.com" was in the agent's way`, `"no-pods" was in the agent's way`, "LimitRange coder/tiny")
	require.Contains(t, w.Refused(t, "kubectl -n default create serviceaccount probe"), "dead.example.com", "it still holds for the owner's own work")

	w.Kubectl(t, harness.DeadWebhook("all", `"*"`))
	w.AwaitSuccess(t, "! kubectl -n default create configmap probe --dry-run=server")
	w.Stop(t)
	checkAccess(t, w, w.Start(t), `"all.example.com" was in the agent's way`)
	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
}

func TestOwnersPodsDoNotTakeTheAgentsQuota(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal().Insert(t, "workspace_cluster.main", "on_stop = \"keep\"\nisolation {\nquota = { pods = \"4\" }\nheadroom = { secrets = 10 }\n}")).Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file")
	w.Stop(t)
	// With the control plane and the DNS, these fill the quota.
	w.Inner(t).Apply(t, fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: many, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: many}}
  template:
    metadata: {labels: {app: many}}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: %q, command: [sleep, "3600"]}]}`, harness.Image))
	w.AwaitHostPods(t, 4)
	// These stand for the copies of Secrets that the owner's pods name.
	var full error
	for i := 0; i < 50 && full == nil; i++ {
		_, full = env.Host.CoreV1().Secrets(w.Namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "copy-"}}, metav1.CreateOptions{})
	}
	require.ErrorContains(t, full, "exceeded quota")

	checkAccess(t, w, w.Start(t), "the agent was let in above it")
	quota, err := env.Host.CoreV1().ResourceQuotas(w.Namespace).Get(t.Context(), "workspace", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "4", quota.Spec.Hard.Pods().String())
	require.Len(t, w.Inner(t).Pods(t, "default"), 2)
}

func TestStopDoesNotWaitForAnAgentThatNeverCameUp(t *testing.T) {
	t.Parallel()
	// Behind a proxy that is not there, Coder's script tries to download the agent for ever.
	w := env.Push(t, harness.Minimal().Insert(t, "workspace_pod.dev", `env = { http_proxy = "http://127.0.0.1:1", https_proxy = "http://127.0.0.1:1", no_proxy = "" }`)).Workspace(t)
	w.Start(t)
	w.AwaitAgentLog(t, "Trying again in 30 seconds")
	stopped := w.Stop(t).Log()
	require.NotContains(t, stopped, "Still waiting")
	require.NotContains(t, stopped, "put to sleep as it is")
	require.Empty(t, env.Host.Pods(t, w.Namespace))
}
