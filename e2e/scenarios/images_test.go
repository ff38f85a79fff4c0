//go:build ingress

package scenarios

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// This needs real containers and an ingress controller; see docs/contributing.md.
func TestAnImageIsBuiltPushedAndRun(t *testing.T) {
	t.Parallel()
	ingress := strings.Split(os.Getenv("E2E_INGRESS"), ",")
	require.Len(t, ingress, 3, "E2E_INGRESS must be DOMAIN,CLASS,NAMESPACE")
	template := env.Push(t, env.Shipped(t, "images").Set("domain", ingress[0]).Set("ingress_class", ingress[1]).Set("ingress_namespace", ingress[2]))
	w := template.Workspace(t)
	w.Start(t)
	w.Run(t, `mkdir app && cp --parents /bin/cat $(cat /proc/self/maps | grep -o '/.*\.so.*' | sort -u) app && echo built >app/greeting`)
	w.Run(t, `[ ! -d /lib64 ] || cp -rL --parents /lib64 app; printf 'FROM scratch\nCOPY . /\nCMD ["/bin/cat", "/greeting"]\n' >app/Dockerfile`)
	w.Run(t, `kubectl rollout status deployment/registry && kubectl build hello:1 app && kubectl run hello --image "$REGISTRY/hello:1" --restart Never`)
	w.AwaitSuccess(t, "kubectl logs hello | grep -x built")
	require.Equal(t, "401", w.Run(t, `curl -s -o /dev/null -w '%{http_code}' -X POST http://registry.coder.svc:5000/v2/hello/blobs/uploads/`))
}
