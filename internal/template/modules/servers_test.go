package modules_test

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/template/modules"
)

// tree holds files by name. A content of "-> TARGET" stands for a link.
type tree map[string]string

func (files tree) tar(t *testing.T) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if target, ok := strings.CutPrefix(files[name], "-> "); ok {
			require.NoError(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}))
			continue
		}
		require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name]))}))
		_, err := w.Write([]byte(files[name]))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

// web is one server on loopback that answers for every host under example.com.
type web struct {
	*http.ServeMux
	client *http.Client

	mu       sync.Mutex
	requests []*http.Request
}

func newWeb(t *testing.T) *web {
	w := &web{ServeMux: http.NewServeMux()}
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.requests = append(w.requests, r.Clone(t.Context()))
		w.mu.Unlock()
		w.ServeHTTP(rw, r)
	}))
	t.Cleanup(server.Close)
	w.client = server.Client()
	w.client.Transport.(*http.Transport).TLSClientConfig.ServerName = "example.com"
	w.client.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	w.serve("my-registry.example.com/.well-known/terraform.json", []byte(`{"modules.v1": "/api/"}`))
	return w
}

func (w *web) seen() []*http.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.requests)
}

func (w *web) serve(pattern string, body []byte) {
	w.HandleFunc(pattern, func(rw http.ResponseWriter, _ *http.Request) { _, _ = rw.Write(body) })
}

func (w *web) refer(pattern, location string) {
	w.HandleFunc(pattern, func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("X-Terraform-Get", location)
		rw.WriteHeader(http.StatusNoContent)
	})
}

// list enters a module's versions in the registry, and returns its address.
func (w *web) list(name string, versions ...string) string {
	var listed []string
	for _, version := range versions {
		listed = append(listed, fmt.Sprintf(`{"version": %q}`, version))
	}
	w.serve("/api/acme/"+name+"/coder/versions", fmt.Appendf(nil, `{"modules": [{"versions": [%s]}]}`, strings.Join(listed, ",")))
	return "my-registry.example.com/acme/" + name + "/coder"
}

// publish lists a module, and serves files as each of its versions from another host.
func (w *web) publish(t *testing.T, name string, files tree, versions ...string) string {
	w.refer("/api/acme/"+name+"/coder/{version}/download", "https://files.my-registry.example.com/"+name+".tar?signature=hunter2")
	w.serve("/"+name+".tar", files.tar(t))
	return w.list(name, versions...)
}

// job is an installer with its files and its log.
type job struct {
	*modules.Installer
	t     *testing.T
	files *archive.Files
	log   []string
}

func (w *web) job(t *testing.T, template tree, cached []byte, opts modules.Options) *job {
	files, err := archive.Read(template.tar(t))
	require.NoError(t, err)
	j := &job{t: t, files: files}
	opts.Client, opts.Log = w.client, func(line string) { j.log = append(j.log, line) }
	j.Installer, err = modules.NewInstaller(files, cached, opts)
	require.NoError(t, err)
	return j
}

func (j *job) resolve(key, source, version string) (string, error) {
	return j.Resolve(j.t.Context(), eval.ModuleCall{Key: key, Source: source, Version: version, ParentDir: "."})
}

// main resolves a call and returns the module's main.tf.
func (j *job) main(key, source, version string) string {
	j.t.Helper()
	dir, err := j.resolve(key, source, version)
	require.NoError(j.t, err)
	content, err := j.files.ReadFile(dir + "/main.tf")
	require.NoError(j.t, err)
	return string(content)
}

func (j *job) archive() []byte {
	j.t.Helper()
	data, err := j.Archive()
	require.NoError(j.t, err)
	return data
}
