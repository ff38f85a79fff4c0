package scenarios

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// database counts its starts in its claim.
const database = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: v1, kind: Service, metadata: {name: db, namespace: data}, spec: {selector: {app: db}, ports: [{port: 5432}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: data}
spec:
  selector: {matchLabels: {app: db}}
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {fsGroup: 1000}
      containers:
        - name: db
          image: %q
          command: [sh, -c, 'cd "$CONTAINER_ROOT/data" && echo start >>log && echo "starts: $(wc -l <log)" && exec sleep 9999']
          envFrom: [{secretRef: {name: login}}]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`

// robots are the owner's, whatever their namespace is called. Kubernetes deletes a token's Secret that comes before its account.
func robots() string {
	manifest := "{apiVersion: v1, kind: Namespace, metadata: {name: kube-robots}}"
	for i := range 12 {
		manifest += fmt.Sprintf(`
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot-%[1]d, namespace: kube-robots}}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
 metadata: {name: robot-%[1]d, namespace: kube-robots, annotations: {kubernetes.io/service-account.name: robot-%[1]d}}}`, i)
	}
	return manifest
}

// withRelease gives the database a generated password, and has a release with a CRD, whose ConfigMap is named by a variable.
func withRelease() harness.Source {
	return harness.Minimal().With("release.tf", `
variable "settings" { default = "first" }
resource "random_password" "login" { length = 16 }
resource "workspace_manifest" "login" {
  content = <<-EOT
    {apiVersion: v1, kind: Namespace, metadata: {name: data}}
    ---
    {apiVersion: v1, kind: Secret, metadata: {name: login, namespace: data}, data: {PASSWORD: ${base64encode(random_password.login.result)}}}
  EOT
}
resource "helm_release" "app" {
  name      = "app"
  namespace = "apps"
  chart     = "${path.module}/chart"
  values    = [yamlencode({ name = var.settings })]
}`).With("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}").
		With("chart/templates/settings.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Values.name }}, labels: {app: app}}").
		With("chart/crds/boxes.yaml", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: boxes.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: boxes, kind: Box}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
}

// killSnapshot kills a snapshot that has paused the database. It cannot end by itself, since nothing reads its output.
func killSnapshot(t *testing.T, w *harness.Workspace) {
	w.Run(t, "head -c 3000000 /dev/urandom >~/large")
	snapshot := exec.CommandContext(t.Context(), env.Binary, "snapshot", w.Name, "--file=-", env.Route())
	snapshot.Env = env.Environ(nil)
	_, err := snapshot.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, snapshot.Start())
	w.AwaitSuccess(t, "kubectl -n data get statefulset db -o jsonpath={.spec.replicas} | grep -x 0 && ! kubectl -n data get pod db-0")
	require.NoError(t, snapshot.Process.Kill())
	require.Error(t, snapshot.Wait())
}

func TestASnapshotClonesAWorkspaceAndRestoresItsOwn(t *testing.T) {
	t.Parallel()
	template := env.Push(t, withRelease())
	source, clone := template.Workspace(t), template.Workspace(t)
	starting := clone.Begin(t, harness.Start)
	published := source.Start(t).Kubeconfig()
	starting.Succeed(t)
	hasStarted := func(w *harness.Workspace, times int) {
		w.AwaitSuccess(t, fmt.Sprintf("kubectl -n data logs db-0 | grep -x 'starts: %d'", times))
	}
	source.Kubectl(t, fmt.Sprintf(database, harness.Image))
	hasStarted(source, 1)
	source.Kubectl(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, namespace: data}}")
	const uid, owned = "$(kubectl -n data get widget a -o jsonpath={.metadata.uid})", "kubectl -n data get secret owned -o jsonpath={..ownerReferences..uid}"
	source.Run(t, `echo "{apiVersion: v1, kind: Secret, metadata: {name: owned, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: a, uid: `+uid+`}]}}" | kubectl -n data create -f -`)
	source.Kubectl(t, robots())
	source.Run(t, "kubectl -n apps annotate configmap first edited=yes")
	tokens := []string{env.Connect(t, published).Config.BearerToken, source.Run(t, "kubectl -n coder get secrets -l provisionerd/pod -o jsonpath={..CODER_AGENT_TOKEN} | base64 -d")}
	for i, token := range tokens {
		require.NotEmpty(t, token)
		source.Kubectl(t, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: token-%d, namespace: data}, data: {copy: %q}}", i, token))
	}
	const managers = "kubectl -n data get statefulset db -o 'jsonpath={.spec} {..managedFields[?(@.manager==\"kubectl-client-side-apply\")].fieldsV1}'"
	unpaused := source.Run(t, managers)
	source.Run(t, "cd && mkdir 'a b' && echo kept >'a b/file' && chmod 640 'a b/file' && touch -d 2001-01-01 'a b/file' && ln 'a b/file' hard && ln -s /etc soft")
	const files = `cd && stat -c '%N %a %u:%g %h' 'a b' hard soft && stat -c %Y hard && cat hard && ls`
	want := source.Run(t, files)

	file := filepath.Join(env.WriteFiles(t, nil), "snapshot")
	taken := env.Exec(t, nil, env.Binary, "snapshot", source.Name, "--file", file, env.Route())
	require.Zero(t, taken.Code, taken.Stderr)
	require.Contains(t, taken.Stderr, "your Secrets in clear")
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
	hasStarted(source, 2)
	objects := env.Exec(t, nil, "sh", "-c", `tar -xOf "$0" objects.jsonl.gz | gzip -d`, file).Stdout
	require.Contains(t, objects, `"kind":"Widget"`)
	for i, token := range tokens {
		require.NotContains(t, objects, token)
		require.Contains(t, taken.Stderr, fmt.Sprintf("lacks ConfigMap data/token-%d, which holds a token", i))
	}
	require.NotContains(t, taken.Stderr, "is complete")
	require.NotRegexp(t, `CODER_AGENT_TOKEN|"namespace":"kube-system"|"name":"(system:|boxes\.)`, objects)
	require.Equal(t, unpaused, source.Run(t, managers))

	clone.Run(t, "echo old >~/old")
	restore := func(w *harness.Workspace, feed string, args ...string) harness.Result {
		return env.Exec(t, map[string]string{"FILE": file}, "sh", append([]string{"-c", feed + ` | "$@"`, "sh", env.Binary, "restore", w.Name, env.Route()}, args...)...)
	}
	require.Contains(t, restore(clone, `head -c -2000 "$FILE"`, "--file=-", "--yes").Stderr, "cut off")
	require.Regexp(t, `(?s)files of the claim coder/home.*create the claim data/data-db-0.*another value for PASSWORD in Secret data/login.*nothing was replaced`, restore(clone, "echo no", "--file", file).Stderr)
	require.Equal(t, "old", clone.Run(t, "cat ~/old"))
	clone.AwaitSuccess(t, `pods=$(kubectl get pods -A -l provisionerd/transfer -o name) && test -z "$pods"`)

	restored := restore(clone, `cat "$FILE"`, "--file=-", "--yes")
	require.Zero(t, restored.Code, restored.Stderr)
	require.Equal(t, want, clone.Run(t, files))
	hasStarted(clone, 2)
	clone.Run(t, `test "`+uid+`" = "$(`+owned+`)" && kubectl -n data get service db`)
	require.Equal(t, "12", clone.Run(t, "kubectl -n kube-robots get secrets -o name | wc -l"))
	require.Equal(t, "yes", clone.Run(t, "kubectl -n apps get configmap first -o jsonpath={..annotations.edited}"))

	killSnapshot(t, source)
	template.Push(t, withRelease().Set("settings", "second"))
	require.Contains(t, source.Start(t, harness.Update).Log(), "Resumed StatefulSet data/db")
	hasStarted(source, 3)
	require.Equal(t, unpaused, source.Run(t, managers))

	// The archive has one replica less, whose claim the policy would delete.
	source.Run(t, "kubectl -n data scale statefulset db --replicas=2")
	source.AwaitSuccess(t, "kubectl -n data logs db-1 | grep starts")
	restored = restore(source, "echo yes", "--file", file, "--namespace=data,apps")
	require.Zero(t, restored.Code, restored.Stderr)
	hasStarted(source, 2)
	require.Equal(t, "first sh.helm.release.v1.app.v1 deployed data-db-0 data-db-1", source.Run(t, `echo $(kubectl -n apps get configmaps -l app -o jsonpath={.items..metadata.name}
		echo; kubectl -n apps get secrets -o 'jsonpath={.items..metadata.name} {..labels.status} '
		kubectl -n data get pvc -o 'jsonpath={.items..metadata.name} {..deletionTimestamp}')`))
}
