package vcluster

import (
	"crypto/tls"
	"io"
	"log"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/coder-vcluster/provisionerd/internal/workspace/expose"
)

func TestHandshakeTellsTheClusterFromAProxy(t *testing.T) {
	t.Parallel()
	const host = "cluster.example.com"
	serve := func() (*httptest.Server, []byte) {
		chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		require.NoError(t, err)
		pair, err := tls.X509KeyPair(chain, key)
		require.NoError(t, err)
		server := httptest.NewUnstartedServer(nil)
		server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		return server, chain
	}
	cluster, authority := serve()
	proxy, _ := serve()
	plain := httptest.NewServer(nil)
	defer plain.Close()

	for server, want := range map[*httptest.Server]expose.Handshake{
		cluster: expose.ClusterAnswered, proxy: expose.OtherCertificate, plain: expose.NoAnswer,
	} {
		require.Equal(t, want, shakeHands(t.Context(), server.Listener.Addr().String(), host, authority))
	}
}
