package harness

import (
	"net/http"
	"strings"

	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

// A Setup is how a daemon finds a management cluster that has Cluster API and the vcluster provider.
type Setup struct {
	Name, Installer string
	// Hidden lists the API groups that the daemon does not find, each with a slash.
	Hidden []string
}

// The three ways in which a vcluster is made, and the setting that takes the provider's clusters over.
var (
	WithProvider   = Setup{"provider", "provider", nil}
	WithClusterAPI = Setup{"Cluster API", "auto", nil}
	TakingOver     = Setup{"takeover", "builtin", nil}
	Bare           = Setup{"bare", "auto", []string{"cluster.x-k8s.io/", "addons.cluster.x-k8s.io/", "infrastructure.cluster.x-k8s.io/"}}
)

// Finding returns the options of a daemon that finds a setup, and whose requests pass through these middlewares.
func (e *Env) Finding(t T, setup Setup, middlewares ...sandbox.Middleware) DaemonOptions {
	t.Helper()
	kubeconfig := e.ProxyHost(t, func(next http.Handler) http.Handler {
		for _, wrap := range middlewares {
			next = wrap(next)
		}
		return Without(setup.Hidden...)(next)
	})
	return DaemonOptions{Env: map[string]string{"KUBECONFIG": kubeconfig, "PROVISIONERD_INSTALLER": setup.Installer}}
}

// Without hides some of the API server's group versions.
func Without(groupVersions ...string) sandbox.Middleware {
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
