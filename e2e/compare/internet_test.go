package compare

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coder-vcluster/provisionerd/e2e/compare/internal/mirror"
)

const (
	registryHost  = "registry.coder.com"
	jetbrainsHost = "data.services.jetbrains.com"
	echoHost      = "echo.test"
)

// startInternet serves, on loopback, the hosts that templates reach. Both
// provisioners get there through a proxy that knows no other host, so that a
// template runs unchanged and nothing leaves the machine.
func startInternet(dir, modules string) (stop func(), err error) {
	hosts := []string{registryHost, jetbrainsHost, echoHost}
	trusted := filepath.Join(dir, "certificate.pem")
	certificate, err := selfSigned(hosts, trusted)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	serveRegistry(mux, modules)
	mux.HandleFunc(jetbrainsHost+"/products/releases", serveReleases)
	mux.HandleFunc(echoHost+"/", serveEcho)
	origin := httptest.NewUnstartedServer(mux)
	origin.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	origin.StartTLS()

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || !slices.Contains(hosts, r.URL.Hostname()) {
			http.Error(w, "the comparison does not serve this host", http.StatusForbidden)
			return
		}
		tunnel(w, r, origin.Listener.Addr().String())
	}))
	var errs []error
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "NO_PROXY": "", "SSL_CERT_FILE": trusted} {
		errs = append(errs, os.Setenv(name, value), os.Unsetenv(strings.ToLower(name)))
	}
	return func() { proxy.Close(); origin.Close() }, errors.Join(errs...)
}

func tunnel(w http.ResponseWriter, r *http.Request, address string) {
	server, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func selfSigned(hosts []string, file string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{DNSNames: hosts, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600)
}

// serveRegistry publishes a clone of coder/registry as that project does: a
// module's versions are the tags release/NAMESPACE/NAME/vVERSION.
func serveRegistry(mux *http.ServeMux, clone string) {
	const module = registryHost + "/modules/{namespace}/{name}/coder/"
	tag := func(r *http.Request) string {
		return "release/" + r.PathValue("namespace") + "/" + r.PathValue("name") + "/v"
	}
	mux.HandleFunc(registryHost+"/.well-known/terraform.json", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, map[string]string{"modules.v1": "/modules/"})
	})
	mux.HandleFunc(module+"versions", func(w http.ResponseWriter, r *http.Request) {
		tags, err := mirror.Output(r.Context(), "git", "-C", clone, "tag", "--list", tag(r)+"*")
		if err != nil || tags == "" {
			http.NotFound(w, r)
			return
		}
		var versions []map[string]string
		for name := range strings.FieldsSeq(tags) {
			versions = append(versions, map[string]string{"version": strings.TrimPrefix(name, tag(r))})
		}
		writeJSON(w, map[string]any{"modules": []any{map[string]any{"versions": versions}}})
	})
	mux.HandleFunc(module+"{version}/download", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Terraform-Get", "./module.tar.gz")
		w.WriteHeader(http.StatusNoContent)
	})
	mux.HandleFunc(module+"{version}/module.tar.gz", func(w http.ResponseWriter, r *http.Request) {
		tree := fmt.Sprintf("%s%s:registry/%s/modules/%s", tag(r), r.PathValue("version"), r.PathValue("namespace"), r.PathValue("name"))
		archive, err := exec.CommandContext(r.Context(), "git", "-C", clone, "archive", "--format=tar.gz", tree).Output()
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		_, _ = w.Write(archive)
	})
}

// serveReleases has what the JetBrains modules read of that company's answer.
func serveReleases(w http.ResponseWriter, r *http.Request) {
	code := r.URL.Query().Get("code")
	download := map[string]string{"link": "https://download.test/" + code + ".tar.gz"}
	writeJSON(w, map[string]any{code: []any{map[string]any{
		"build": "253.1.2", "version": "2025.3.1", "majorVersion": "2025.3",
		"downloads": map[string]any{"linux": download, "linuxARM64": download},
	}}})
}

func serveEcho(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header()["X-Twice"] = []string{"one", "two"}
	if r.URL.Path == "/missing" {
		w.WriteHeader(http.StatusNotFound)
	}
	writeJSON(w, map[string]string{"method": r.Method, "url": r.URL.String(), "accept": r.Header.Get("Accept"), "body": string(body)})
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}
