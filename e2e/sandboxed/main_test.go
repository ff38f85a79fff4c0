package sandboxed

import (
	"net/http"
	"os"
	"strings"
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

// A setup is a management cluster as a daemon finds it. The sandbox has everything, so a setup hides what it lacks.
type setup struct {
	name, installer string
	hidden          []string
}

var (
	withProvider   = setup{"provider", "auto", nil}
	withClusterAPI = setup{"Cluster API", "builtin", nil}
	bare           = setup{"bare", "auto", []string{"cluster.x-k8s.io/", "addons.cluster.x-k8s.io/", "infrastructure.cluster.x-k8s.io/"}}
)

// options starts daemons that find this setup, and whose requests pass through a middleware.
func (s setup) options(t *testing.T, wrap sandbox.Middleware) harness.DaemonOptions {
	options := behind(t, func(next http.Handler) http.Handler { return without(s.hidden...)(wrap(next)) })
	options.Env["PROVISIONERD_INSTALLER"] = s.installer
	return options
}

// refuse answers as an API server does.
func refuse(w http.ResponseWriter, code int32, reason metav1.StatusReason, message string) {
	coderd.Reply(w, int(code), metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message,
	})
}

// without hides some of the API server's group versions.
func without(groupVersions ...string) sandbox.Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for _, hidden := range groupVersions {
				if strings.HasPrefix(r.URL.Path, "/apis/"+hidden) {
					http.NotFound(w, r)
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	}
}
