package sandbox

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/pki"
)

// Middleware stands between a client and an API server.
type Middleware func(next http.Handler) http.Handler

// Proxy serves TLS on loopback in an API server's place, until stop is called.
// target returns that server's authority, and how to reach it.
func Proxy(wrap Middleware, target func() (pki.Pair, *rest.Config), hosts ...string) (address string, stop func()) {
	quiet := log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, config := target()
		upstream, urlErr := url.Parse(config.Host)
		trust, tlsErr := rest.TLSConfigFor(config)
		if err := errors.Join(urlErr, tlsErr); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		proxy := httputil.NewSingleHostReverseProxy(upstream)
		proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}, -1, quiet
		proxy.ServeHTTP(w, r)
	})))
	server.Config.ErrorLog = quiet
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		authority, _ := target()
		pair, err := authority.Server(hosts...)
		if err != nil {
			return nil, err
		}
		certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
		return &tls.Config{Certificates: []tls.Certificate{certificate}}, err
	}}
	server.StartTLS()
	return server.Listener.Addr().String(), func() {
		// Close would wait for the watches of a daemon that still runs.
		_ = server.Config.Close()
	}
}

// InterceptInner passes through wrap whatever reaches a workspace's API server by
// a port forward, which in the sandbox is what a provisioner sends.
func (s *Sandbox) InterceptInner(namespace string, wrap Middleware) (stop func()) {
	address, stopProxy := Proxy(wrap, func() (pki.Pair, *rest.Config) {
		// A port forward connects only once the server has started.
		stored, _ := s.inner.Load(namespace)
		inner := stored.(*kube.ControlPlane)
		return inner.CA, inner.Config
	}, "workspace."+namespace)
	s.node.Detours.Store(namespace, address)
	return func() {
		s.node.Detours.Delete(namespace)
		stopProxy()
	}
}
