package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/realnode"
)

// webServer answers "hello" as the Service web.
const webServer = `
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: %[1]s, labels: {app: web}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: web
      image: %[2]s
      command: [sh, -c, 'echo hello >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: %[1]s}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}`

func TestWorkspaceOnARealNode(t *testing.T) {
	t.Parallel()
	neighbour := env.Host.NewNamespace(t)
	env.Host.Apply(t, fmt.Sprintf(webServer, neighbour, realnode.BusyBoxImage))
	w := env.Push(t, harness.OnNode(t, realnode.GNUImage)).Workspace(t)
	w.Start(t)
	require.Equal(t, "1000 /home/coder", w.Run(t, "echo kept >~/file && echo lost >/tmp/file && echo $(id -u) $(stat -c %m ~/file)"))

	// The workspace reaches its own Service by name, and not the same one in another namespace.
	w.Kubectl(t, fmt.Sprintf(webServer, w.LentNamespace(), realnode.BusyBoxImage))
	w.AwaitSuccess(t, "curl -sS -m 5 http://web | grep hello")
	env.Host.AwaitPod(t, neighbour, "web")
	harness.Eventually(t, func(context.Context) error {
		if result := env.Host.InPod(t, neighbour, "web", "timeout 5 wget -qO- http://web."+neighbour+".svc.cluster.local"); result.Stdout != "hello" {
			return fmt.Errorf("the neighbour does not reach itself: %+v", result)
		}
		return nil
	})
	// kube-router rejects a connection, so curl exits with 7. An unknown name would give 6.
	w.AwaitSuccess(t, "curl -sS -m 5 http://web."+neighbour+"; [ $? = 7 ]")
	w.Run(t, "kubectl delete pod web")

	w.Stop(t)
	// The kubelet removes a pod a moment after it has reported the pod's end.
	for _, pod := range env.Host.Pods(t, w.LentNamespace()) {
		require.Equal(t, corev1.PodSucceeded, pod.Status.Phase, pod.Name)
	}
	w.Start(t)
	require.Equal(t, "kept", w.Run(t, "[ ! -e /tmp/file ] && cat ~/file"))

	claim, err := env.Host.CoreV1().PersistentVolumeClaims(w.LentNamespace()).Get(t.Context(), "home", metav1.GetOptions{})
	require.NoError(t, err)
	folder := env.Node.Path("volumes/" + claim.Spec.VolumeName)
	require.FileExists(t, folder+"/file")
	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
	harness.Eventually(t, func(context.Context) error {
		if _, err := os.Stat(folder); !errors.Is(err, os.ErrNotExist) {
			return errors.Join(errors.New("the home's files remain"), err)
		}
		return nil
	})
}
