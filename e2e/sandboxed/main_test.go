package sandboxed

import (
	"net/http"
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

var env *harness.Env

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, &env, harness.Options{Sandbox: true, Stack: sandbox.Provider}))
}

// withDaemon returns an Env whose jobs go to one daemon of the test's own.
func withDaemon(t *testing.T, options harness.DaemonOptions) *harness.Env {
	own := env.WithOwnCoder(t, coderd.Options{})
	own.Daemon = own.StartDaemon(t, options)
	return own
}

// behind starts daemons whose requests to the management cluster pass through a middleware.
func behind(t *testing.T, wrap sandbox.Middleware) harness.DaemonOptions {
	return harness.DaemonOptions{Env: map[string]string{"KUBECONFIG": env.ProxyHost(t, wrap)}}
}

// refuse answers as an API server does.
func refuse(w http.ResponseWriter, code int32, reason metav1.StatusReason, message string) {
	coderd.Reply(w, int(code), metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message,
	})
}
