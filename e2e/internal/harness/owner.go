package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Kubectl applies a manifest from inside the workspace, as its owner would.
func (w *Workspace) Kubectl(t T, manifest string) {
	t.Helper()
	w.Run(t, "kubectl apply --validate=false -f - <<'EOF'\n"+manifest+"\nEOF")
}

// Refused runs a command in the workspace that must fail, and returns what it printed.
func (w *Workspace) Refused(t T, command string) string {
	t.Helper()
	return w.Run(t, "if "+command+" 2>&1; then echo 'it was not refused'; exit 1; fi")
}

// AwaitSuccess repeats a command in the workspace until it succeeds.
func (w *Workspace) AwaitSuccess(t T, command string) {
	t.Helper()
	Eventually(t, func(context.Context) error {
		if out := w.Run(t, "if ("+command+") 2>&1; then echo succeeded; fi"); !strings.HasSuffix(out, "succeeded") {
			return errors.New(command + ": " + out)
		}
		return nil
	})
}

// MakeClaim makes a claim as the workspace's owner, and waits until it has storage.
func (w *Workspace) MakeClaim(t T, namespace, name string) {
	t.Helper()
	// Some StorageClasses give a claim storage only once a pod wants it.
	w.Kubectl(t, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: %[1]s, name: %[2]s}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {namespace: %[1]s, name: uses-%[2]s}
spec:
  restartPolicy: Never
  containers: [{name: main, image: %[3]q, command: [sh, -c, exit]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: %[2]s}}]`, namespace, name, Image))
	w.AwaitSuccess(t, fmt.Sprintf("kubectl -n %s get pvc %s | grep -q Bound", namespace, name))
	w.Run(t, fmt.Sprintf("kubectl -n %s delete pod uses-%s", namespace, name))
}

// Image is the one that the pod of [Minimal] runs.
const Image = "codercom/enterprise-base:ubuntu"

// DeadWebhook returns an admission webhook that nothing serves, and that so refuses every write to some resources.
func DeadWebhook(name, resources string) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {name: absent, namespace: default}}
    rules: [{apiGroups: ["", apps], apiVersions: [v1], operations: ["*"], resources: [%[2]s]}]`, name, resources)
}
