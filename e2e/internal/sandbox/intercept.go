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
	"sync"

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
	// A handshake for each request would cost more than the request. A server that has restarted has another config.
	var transports sync.Map
	server := httptest.NewUnstartedServer(wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, config := target()
		upstream, urlErr := url.Parse(config.Host)
		transport, known := transports.Load(config)
		var tlsErr error
		if !known {
			fresh := &http.Transport{MaxIdleConnsPerHost: 16}
			fresh.TLSClientConfig, tlsErr = rest.TLSConfigFor(config)
			transport, _ = transports.LoadOrStore(config, fresh)
		}
		if err := errors.Join(urlErr, tlsErr); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		proxy := httputil.NewSingleHostReverseProxy(upstream)
		proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = transport.(*http.Transport), -1, quiet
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
		for _, transport := range transports.Range {
			transport.(*http.Transport).CloseIdleConnections()
		}
	}
}

// InterceptInner passes through wrap whatever reaches a workspace's API server by
// a port forward, which in the sandbox is what a provisioner sends.
func (s *Sandbox) InterceptInner(namespace string, wrap Middleware) (stop func()) {
	if s.Instant != nil {
		return s.Instant.Intercept(namespace, wrap)
	}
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
