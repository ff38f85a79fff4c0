package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

const releases = `
variable "names" { default = "a b" }
variable "exit" { default = 0 }

resource "helm_release" "app" {
  for_each  = toset(compact(split(" ", var.names)))
  name      = each.key
  namespace = "apps"
  chart     = "${path.module}/chart"
  values    = [yamlencode({ image = var.image, exit = each.key == "a" ? var.exit : 0 })]
  set_sensitive {
    name  = "password"
    value = "not-for-any-log"
  }
}`

const chartObjects = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: {{ quote .Values.image }}, command: [sleep, "3600"], volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: {{ quote .Values.image }}, command: [sh, -c, "echo logging in with {{ .Values.password }}; exit {{ .Values.exit }}"]}]
`

func TestReleasesAreHelmsOwnAndKeepTheirClaims(t *testing.T) {
	t.Parallel()
	source := harness.Minimal().With("releases.tf", releases).
		With("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}").With("chart/templates/objects.yaml", chartObjects)
	template := env.Push(t, source)
	w := template.Workspace(t)
	log := w.Start(t).Log()
	require.Less(t, strings.LastIndex(log, "Installing Helm release"), strings.Index(log, "is deployed"), "they install side by side")
	const revisions = `kubectl -n apps get secrets -l owner=helm -o 'jsonpath={range .items[*]}{.metadata.labels.name}{.metadata.labels.version}:{.metadata.labels.status} {end}'`
	require.Equal(t, "a1:deployed b1:deployed", strings.TrimSpace(w.Run(t, revisions)))

	// A build that is canceled in the hook leaves the release pending.
	template.Push(t, source.With("chart/templates/objects.yaml", strings.Replace(chartObjects, "exit {{", "sleep 3600; exit {{", 1)+"      terminationGracePeriodSeconds: 1\n"))
	canceled := w.Begin(t, harness.Start, harness.Update)
	canceled.AwaitLog(t, "Waiting for the hook Job apps/a-migrate")
	canceled.AwaitLog(t, "Waiting for the hook Job apps/b-migrate")
	canceled.Cancel(t)

	template.Push(t, source.Set("exit", "7"))
	healed := w.Start(t, harness.Update)
	require.Contains(t, healed.Log(), "Helm release apps/b was left pending-upgrade")
	require.Regexp(t, "(?s)pre-upgrade hook Job apps/a-migrate.*exited with code 7.*logging in with", healed.Log())
	require.Contains(t, healed.Metadata("workspace_pod", "trouble").Value, `helm_release.app["a"]`)
	require.NotContains(t, healed.Log()+healed.Metadata("workspace_pod", "trouble").Value, "not-for-any-log")
	require.Equal(t, "a1:deployed a2:failed a3:failed b1:superseded b2:failed b3:deployed", strings.TrimSpace(w.Run(t, revisions)))

	w.Stop(t)
	template.Push(t, source.Set("names", "b").Set("exit", "0"))
	woken := w.Start(t, harness.Update)
	require.Contains(t, woken.Log(), "Helm release apps/b is up to date")
	require.Equal(t, "b1:superseded b2:failed b3:deployed", strings.TrimSpace(w.Run(t, revisions)))
	require.Equal(t, "deployment.apps/b\npersistentvolumeclaim/a\npersistentvolumeclaim/b",
		w.Run(t, "kubectl -n apps get deployments,pvc -o name; kubectl -n apps get pvc -o 'jsonpath={..deletionTimestamp}'"))

	// A release stays while its successor fails, and gives way to one that needs its objects' names.
	template.Push(t, source.Set("names", "c").With("chart/templates/objects.yaml", "{apiVersion: v1, kind: Service, metadata: {name: c}, spec: {clusterIP: nonsense, ports: [{port: 80}]}}"))
	require.Regexp(t, "is kept until.*Helm release apps/b", w.Start(t, harness.Update).Metadata("workspace_pod", "trouble").Value)
	claim := w.Run(t, "kubectl -n apps get deployment/b >/dev/null && kubectl -n apps get pvc b -o jsonpath={.metadata.uid}")
	template.Push(t, source.Set("names", "c").With("chart/templates/objects.yaml", strings.ReplaceAll(chartObjects, "{{ .Release.Name }}", "b")))
	w.Start(t, harness.Update)
	require.Equal(t, "c1:failed c2:deployed", strings.TrimSpace(w.Run(t, revisions)))
	require.Equal(t, claim, w.Run(t, "kubectl -n apps get deployment/b >/dev/null && kubectl -n apps get pvc b -o jsonpath={.metadata.uid}"))
}
