package helmchart

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const password = "s3cret-of-the-operator"

// serve starts a repository that has these files, and that wants a login.
func serve(t *testing.T, files map[string][]byte) *httptest.Server {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, found := files[r.URL.Path]
		switch _, given, _ := r.BasicAuth(); {
		case given != password:
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			http.NotFound(w, r)
		default:
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			_, _ = w.Write(content)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

// loggedIn returns repositories that trust a server, and whose environment names one file.
func loggedIn(t *testing.T, server *httptest.Server, variable, content string) Repositories {
	file := filepath.Join(t.TempDir(), "logins")
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	return Repositories{Access: fetch.Access{Env: []string{variable + "=" + file, "HOME=" + t.TempDir()}, Transport: server.Client().Transport}}
}

const netrc = "machine 127.0.0.1 login operator password " + password

func TestGet(t *testing.T) {
	t.Parallel()
	archive := pack(t, "1.2.3", nil)
	digest := fmt.Sprintf("%x", sha256.Sum256(archive))
	index := func(version, digest string) []byte {
		return fmt.Appendf(nil, "entries: {demo: [{version: 9.0.0, urls: [other.tgz]}, {version: %s, digest: %q, urls: [files/demo.tgz]}]}", version, digest)
	}
	registry := func(mediaType string) map[string][]byte {
		return map[string][]byte{
			"/v2/team/demo/manifests/1.2.3":        fmt.Appendf(nil, `{"layers": [{"mediaType": %q, "digest": "sha256:%s", "size": %d}]}`, mediaType, digest, len(archive)),
			"/v2/team/demo/blobs/sha256:" + digest: archive,
		}
	}
	helmLogin := `{"auths": {"HOST": {"auth": "` + base64.StdEncoding.EncodeToString([]byte("operator:"+password)) + `"}}}`
	for name, c := range map[string]struct {
		scheme          string
		files           map[string][]byte
		variable, login string
		refusal         string
	}{
		"at the usual path":           {"https", map[string][]byte{"/team/charts/demo-1.2.3.tgz": archive}, "NETRC", netrc, ""},
		"by the index":                {"https", map[string][]byte{"/team/index.yaml": index("v1.2.3", digest), "/team/files/demo.tgz": archive}, "NETRC", netrc, ""},
		"a page at the usual path":    {"https", map[string][]byte{"/team/charts/demo-1.2.3.tgz": []byte("<html>"), "/team/index.yaml": index("1.2.3", ""), "/team/files/demo.tgz": archive}, "NETRC", netrc, ""},
		"another digest":              {"https", map[string][]byte{"/team/index.yaml": index("1.2.3", "00"), "/team/files/demo.tgz": archive}, "NETRC", netrc, "digest"},
		"another version in the file": {"https", map[string][]byte{"/team/index.yaml": index("1.2.3", ""), "/team/files/demo.tgz": pack(t, "2.0.0", nil)}, "NETRC", netrc, "is the chart demo 2.0.0"},
		"no such version":             {"https", map[string][]byte{"/team/index.yaml": index("1.2.4", "")}, "NETRC", netrc, "has no version that matches"},
		"no login":                    {"https", nil, "NETRC", "", "401"},
		"OCI with netrc":              {"oci", registry(chartLayer), "NETRC", netrc, ""},
		"OCI with Helm's login":       {"oci", registry(chartLayer), "HELM_REGISTRY_CONFIG", helmLogin, ""},
		"OCI with a damaged login":    {"oci", registry(chartLayer), "HELM_REGISTRY_CONFIG", `{"auths": {"HOST": {"auth": "` + password + `"}}}`, "not a readable Docker configuration"},
		"OCI with no login":           {"oci", registry(chartLayer), "NETRC", "", "credential"},
		"OCI image":                   {"oci", registry("application/vnd.oci.image.layer.v1.tar"), "NETRC", netrc, "not a Helm chart"},
		"OCI without that tag":        {"oci", nil, "NETRC", netrc, "not found"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := serve(t, c.files)
			host := server.Listener.Addr().String()
			charts := loggedIn(t, server, c.variable, strings.ReplaceAll(c.login, "HOST", host))
			got, err := charts.Get(t.Context(), spec.Chart{Repo: c.scheme + "://" + host + "/team", Name: "demo", Version: "1.2.3"}, nil)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				require.NotContains(t, err.Error(), password)
				return
			}
			require.NoError(t, err)
			require.Equal(t, archive, got)
		})
	}
}

func TestCache(t *testing.T) {
	t.Parallel()
	archive := pack(t, "1.2.3", nil)
	server := serve(t, map[string][]byte{"/charts/demo-1.2.3.tgz": archive})
	chart := spec.Chart{Repo: server.URL, Name: "demo", Version: "1.2.3"}
	charts := loggedIn(t, server, "NETRC", netrc)
	get := func() (warning error) {
		got, err := charts.Get(t.Context(), chart, func(err error) { warning = err })
		require.NoError(t, err)
		require.Equal(t, archive, got)
		return warning
	}

	charts.CacheDir = filepath.Join(charts.Env.Get("NETRC"), "below-a-file")
	require.Error(t, get(), "a cache that cannot be written only warns")

	charts.CacheDir = t.TempDir()
	require.NoError(t, get())
	files, err := filepath.Glob(filepath.Join(charts.CacheDir, "*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	require.NoError(t, os.Truncate(files[0], 20))
	require.NoError(t, get(), "a damaged file is replaced")

	server.Close()
	require.NoError(t, get())
	chart.Repo += "/other"
	_, err = charts.Get(t.Context(), chart, nil)
	require.Error(t, err, "another repository's chart is another chart")
}
