package sandboxed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// leftByTerraform makes a claim with a file in a namespace that daemons are granted, and returns the state that names it.
func leftByTerraform(t *testing.T, namespace string) []byte {
	rules, err := os.ReadFile(env.Checkout.Path("deploy/provisionerd/rbac/terraform.yaml"))
	require.NoError(t, err)
	env.Host.Apply(t, strings.NewReplacer("NAMESPACE", namespace, "USER", harness.DaemonUser, "IMAGE", harness.Image).Replace(`
{apiVersion: v1, kind: Namespace, metadata: {name: NAMESPACE}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: NAMESPACE}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: home, namespace: NAMESPACE}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: writer, namespace: NAMESPACE}
spec:
  restartPolicy: Never
  containers: [{name: a, image: "IMAGE", command: [sh, -c, "echo kept >old/file"], volumeMounts: [{name: a, mountPath: /old}]}]
  volumes: [{name: a, persistentVolumeClaim: {claimName: home}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: move, namespace: NAMESPACE}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: move}
subjects: [{kind: User, name: "USER"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: move, namespace: NAMESPACE}
rules:
`)+string(rules))
	harness.Eventually(t, func(context.Context) error {
		if phase := env.Host.Pods(t, namespace)[0].Status.Phase; phase != corev1.PodSucceeded {
			return errors.New("the writer is " + string(phase))
		}
		return nil
	})
	return fmt.Appendf(nil, `{"version": 4, "terraform_version": "1.11.4", "lineage": "a", "serial": 3, "resources": [
		{"mode": "managed", "type": "random_password", "name": "db", "instances": [{"attributes": {"result": "terraforms", "bcrypt_hash": "h"}}]},
		{"mode": "managed", "type": "kubernetes_persistent_volume_claim_v1", "name": "home",
			"instances": [{"attributes": {"metadata": [{"namespace": %q, "name": "home"}]}}]}]}`, namespace)
}

func TestAMoveFromTerraformSurvivesAFaultAtAnyWrite(t *testing.T) {
	t.Parallel()
	const namespace = "terraform"
	state := leftByTerraform(t, namespace)
	source := harness.Minimal().Insert(t, "workspace_pod.dev", "env = { PASSWORD = random_password.db.result }").
		With("db.tf", `resource "random_password" "db" { length = 10 }`)
	r := newRig(t, harness.WithClusterAPI, source)

	refused := r.begin(harness.Start, harness.State(state)).Fail(t)
	require.Regexp(t, `(?s)from_terraform \{\}.*coder templates versions promote`, refused.Told())
	require.Equal(t, state, r.must(harness.Stop).State, "an update begins with a stop, also on the way back")
	r.template.Push(t, source.Insert(t, "workspace_cluster.main", "from_terraform {}"))
	require.Contains(t, r.begin(harness.Start, harness.Update).Fail(t).Told(), "has not granted")
	require.Empty(t, r.Leftovers(t))

	r.env.Daemon.Kill()
	r.options.Args = append(r.options.Args, "--terraform-namespaces", namespace)
	r.restart()
	// moveWith says whether the build made that write.
	moveWith := func(f fault, at point) bool {
		_, writes, reached := r.buildWithFault(f, at, harness.Start, harness.State(state))
		r.must(harness.Stop)
		moved := r.must(harness.Start)
		require.Equal(t, "kept terraforms", r.Run(t, "echo $(cat ~/file) $PASSWORD"), writes)
		require.Contains(t, string(moved.State), `"lineage":"a"`)
		return reached
	}
	require.True(t, moveWith(killed, write("create pods/provisionerd-transfer-*")))
	require.Contains(t, r.env.Command(t, "gc"), "kubectl -n terraform delete pvc home")

	r.Run(t, "echo newer >~/file")
	r.must(harness.Start, harness.State(state))
	again := r.begin(harness.Start, harness.State([]byte(strings.Replace(string(state), `"serial": 3`, `"serial": 4`, 1)))).Fail(t)
	require.Contains(t, again.Told(), "already has a cluster with files of its own")
	r.must(harness.Start, harness.State(state))
	require.Equal(t, "newer", r.Run(t, "cat ~/file"))

	for n, reached := 1, exhaustive(); reached; n++ {
		r.must(harness.Delete)
		r.Workspace = r.template.Workspace(t)
		reached = moveWith([]fault{killed, canceled}[n%2], nth(n))
	}
	require.Contains(t, r.must(harness.Delete).Log(), "kubectl -n terraform delete pvc home")
	_, err := env.Host.CoreV1().PersistentVolumeClaims(namespace).Get(t.Context(), "home", metav1.GetOptions{})
	require.NoError(t, err)
	require.Len(t, env.Host.Pods(t, namespace), 1, "only the writer")
}
