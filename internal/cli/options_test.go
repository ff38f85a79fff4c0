package cli

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/serpent"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
)

func TestEveryCommandUsesTheStoredLoginTheHeadersAndTheCertificate(t *testing.T) {
	t.Parallel()
	certificate, key, err := cert.GenerateSelfSignedCertKey("laptop", nil, nil)
	require.NoError(t, err)
	for _, line := range []string{
		"start --cache-dir DIR --prometheus-enable=false", "doctor", "gc", "spares fill", "plan DIR --template t", "kubeconfig dev", "snapshot dev --file DIR/s.tar.gz",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			requests := make(chan *http.Request, 100)
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests <- r
				cancel()
				w.WriteHeader(http.StatusUnauthorized)
			}))
			server.EnableHTTP2, server.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
			server.StartTLS()
			defer server.Close()

			dir := t.TempDir()
			for name, content := range map[string][]byte{
				"url": []byte(server.URL), "session": []byte("stored"), "main.tf": []byte(`resource "workspace_cluster" "main" {}`), "cert": certificate, "key": key,
				"ca":         pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
				"kubeconfig": []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "` + server.URL + `"}}]}`),
			} {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
			}
			var stderr strings.Builder
			inv := Root().Invoke(strings.Fields(strings.ReplaceAll(line, "DIR", dir))...).WithContext(ctx)
			inv.Stdout, inv.Stderr, inv.Environ = io.Discard, &stderr, serpent.ParseEnviron([]string{
				"CODER_CONFIG_DIR=" + dir, "CODER_HEADER=X-Proxy=a=b", "PROVISIONERD_KUBECONFIG=" + dir + "/kubeconfig",
				"CODER_CLIENT_TLS_CA_FILE=" + dir + "/ca", "CODER_CLIENT_TLS_CERT_FILE=" + dir + "/cert", "CODER_CLIENT_TLS_KEY_FILE=" + dir + "/key",
			}, "")
			Run(inv)

			require.NotEmpty(t, requests, stderr.String())
			first := <-requests
			require.Equal(t, "a=b", first.Header.Get("X-Proxy"))
			require.Contains(t, first.Header.Get(codersdk.SessionTokenHeader)+first.Header.Get("Cookie"), "stored")
		})
	}
}
