package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// database counts its starts in its claim.
const database = `
{apiVersion: v1, kind: Namespace, metadata: {name: data}}
---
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
      containers:
        - name: db
          image: %q
          command: [sh, -c, 'cd "$CONTAINER_ROOT/data" && echo start >>log && echo "starts: $(wc -l <log)" && exec sleep 9999']
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`

func TestASnapshotClonesAWorkspaceAndRestoresItsOwn(t *testing.T) {
	t.Parallel()
	template := env.Push(t, harness.Minimal())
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
	require.NotContains(t, objects, "CODER_AGENT_TOKEN")
	require.NotContains(t, objects, env.Connect(t, published).Config.BearerToken)

	clone.Run(t, "echo old >~/old")
	restore := func(w *harness.Workspace, feed string, args ...string) harness.Result {
		return env.Exec(t, map[string]string{"FILE": file}, "sh", append([]string{"-c", feed + ` | "$@"`, "sh", env.Binary, "restore", w.Name, env.Route()}, args...)...)
	}
	require.Contains(t, restore(clone, `head -c -2000 "$FILE"`, "--file=-", "--yes").Stderr, "cut off")
	require.Regexp(t, `(?s)DELETE all files of the claim coder/home.*create the claim data/data-db-0.*nothing was replaced`, restore(clone, "echo no", "--file", file).Stderr)
	require.Equal(t, "old", clone.Run(t, "cat ~/old"))
	clone.AwaitSuccess(t, `pods=$(kubectl get pods -A -l provisionerd/transfer -o name) && test -z "$pods"`)

	restored := restore(clone, `cat "$FILE"`, "--file=-", "--yes")
	require.Zero(t, restored.Code, restored.Stderr)
	require.Equal(t, want, clone.Run(t, files))
	hasStarted(clone, 2)
	clone.Run(t, `test "`+uid+`" = "$(`+owned+`)" && kubectl -n data get service db`)

	source.Run(t, "kubectl -n data delete pod db-0")
	hasStarted(source, 3)
	restored = restore(source, "echo yes", "--file", file, "--namespace=data")
	require.Zero(t, restored.Code, restored.Stderr)
	hasStarted(source, 2)
}
