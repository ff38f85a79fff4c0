package kubeconfig_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/internal/kubeconfig"
)

const workspaceID = "0b9ad5f2-7c1e-4a55-9d0e-3f6c2f0d8a11"

func published(server, user string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "certificate-authority-data": "Q0E="}}],
		"users": [{"name": "c", "user": %s}]}`, server, user)
}

func running(config string) *codersdk.Workspace {
	return &codersdk.Workspace{
		ID: uuid.MustParse(workspaceID), OwnerName: "alice", Name: "dev",
		LatestBuild: codersdk.WorkspaceBuild{Status: codersdk.WorkspaceStatusRunning, Resources: []codersdk.WorkspaceResource{
			{Type: "workspace_cluster", Metadata: []codersdk.WorkspaceResourceMetadata{{Key: "kubeconfig", Value: config}}},
			{Type: "workspace_pod", Agents: []codersdk.WorkspaceAgent{{Name: "container", ParentID: uuid.NullUUID{Valid: true}}, {Name: "main"}}},
		}},
	}
}

func unexposed() *codersdk.Workspace {
	return running(published("https://workspace.coder-"+workspaceID+":443", `{"token": "hunter2"}`))
}

// coder serves one workspace, which a test may replace, to the session "session".
func coder(t *testing.T, workspace *codersdk.Workspace) (*codersdk.Client, *atomic.Pointer[codersdk.Workspace]) {
	var current atomic.Pointer[codersdk.Workspace]
	current.Store(workspace)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get(codersdk.SessionTokenHeader) != "session":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/api/v2/users/me/workspace/dev" || r.URL.Path == "/api/v2/workspaces/"+workspaceID:
			_ = json.NewEncoder(w).Encode(current.Load())
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	return codersdk.New(address, codersdk.WithSessionToken("session")), &current
}

func fetch(t *testing.T, workspace *codersdk.Workspace) *kubeconfig.Workspace {
	client, _ := coder(t, workspace)
	w, err := kubeconfig.Fetch(t.Context(), client, "dev")
	require.NoError(t, err)
	return w
}

func TestASessionGoesOnlyToItsOwnServer(t *testing.T) {
	const a, b = "https://a.example.com", "https://b.example.com"
	dir, empty := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "url"), []byte(a+"/\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "session"), []byte("stored"), 0o600))

	for name, tc := range map[string]struct {
		opts         kubeconfig.LoginOptions
		server, want string
	}{
		"stored":               {kubeconfig.LoginOptions{ConfigDir: dir}, "", a + "/ stored"},
		"given":                {kubeconfig.LoginOptions{ConfigDir: dir, URL: b, Token: "given"}, "", b + " given"},
		"pinned to the stored": {kubeconfig.LoginOptions{ConfigDir: dir, URL: b, Token: "given"}, a, a + " stored"},
		"pinned to another":    {kubeconfig.LoginOptions{ConfigDir: dir, Token: "given"}, b, "run `coder login " + b + "`"},
		"another URL":          {kubeconfig.LoginOptions{ConfigDir: dir, URL: b}, "", "run `coder login " + b + "`"},
		"never logged in":      {kubeconfig.LoginOptions{ConfigDir: empty}, "", "you are not logged in to Coder"},
		"no scheme":            {kubeconfig.LoginOptions{ConfigDir: empty, URL: "coder"}, "", "not the URL of a Coder server"},
	} {
		login, err := kubeconfig.FindLogin(tc.opts, tc.server)
		require.Contains(t, fmt.Sprintf("%v %s %v", login.URL, login.Token, err), tc.want, name)
	}
}

func TestTheClientTrustsTheGivenAuthorityAndFollowsNoRedirect(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Proxy") != "a=b" {
			http.Redirect(w, r, "/sign-in", http.StatusFound)
			return
		}
		_ = json.NewEncoder(w).Encode(unexposed())
	}))
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	try := func(ca string, headers ...string) error {
		opts := kubeconfig.LoginOptions{URL: server.URL, Token: "session", ConfigDir: t.TempDir(), CAFile: ca, Headers: headers}
		login, err := kubeconfig.FindLogin(opts, "")
		require.NoError(t, err)
		client, err := login.Client(opts)
		require.NoError(t, err)
		_, err = kubeconfig.Fetch(t.Context(), client, "dev")
		return err
	}
	require.NoError(t, try(authority, "X-Proxy=a=b"))
	require.ErrorContains(t, try(authority), "the server redirects")
	require.ErrorContains(t, try("", "X-Proxy=a=b"), "certificate")
}

func TestFetch(t *testing.T) {
	w := fetch(t, unexposed())
	require.False(t, w.Exposed())
	credential, err := w.Credential()
	require.NoError(t, err)
	require.JSONEq(t, `{"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1",
		"spec": {"interactive": false}, "status": {"token": "hunter2"}}`, string(credential))
	require.True(t, fetch(t, running(published("https://"+workspaceID+".example.com", `{"token": "t"}`))).Exposed())
}

func TestFetchSaysWhatIsInTheWay(t *testing.T) {
	with := func(status codersdk.WorkspaceStatus) *codersdk.Workspace {
		return &codersdk.Workspace{OwnerName: "alice", Name: "dev", LatestBuild: codersdk.WorkspaceBuild{Status: status}}
	}
	for _, tc := range []struct {
		workspace  *codersdk.Workspace
		name, want string
	}{
		{with(codersdk.WorkspaceStatusStopped), "dev", "is stopped; run `coder start alice/dev`"},
		{with(codersdk.WorkspaceStatusStarting), "dev", "is starting"},
		{with(codersdk.WorkspaceStatusFailed), "dev", "did not finish (failed)"},
		{with(codersdk.WorkspaceStatusRunning), "dev", "has no cluster"},
		{running(""), "dev", "publishes no kubeconfig"},
		{running("token: [hunter2"), "dev", "malformed"},
		{running(published("https://example.com", `{"token": "hunter2", "exec": {"command": "true"}}`)), "dev", "other means than a token"},
		{unexposed(), "typo", "you have no workspace typo"},
		{unexposed(), "bob/dev", "someone else's"},
	} {
		client, _ := coder(t, tc.workspace)
		_, err := kubeconfig.Fetch(t.Context(), client, tc.name)
		require.ErrorContains(t, err, tc.want)
		require.NotContains(t, err.Error(), "hunter2")
	}

	client, _ := coder(t, unexposed())
	client.SetSessionToken("old")
	_, err := kubeconfig.Fetch(t.Context(), client, "dev")
	require.ErrorContains(t, err, "has expired; run `coder login")
}

const theirs = `# Mine.
apiVersion: v1
kind: Config
current-context: work
future-field: kept
clusters:
- name: work # The office.
  cluster:
    certificate-authority: relative/ca.pem
    server: https://work.example.com
contexts:
- name: work
  context: {cluster: work, user: work}
users: null
`

func contextFor(t *testing.T, server string) kubeconfig.Context {
	return kubeconfig.Context{Workspace: fetch(t, unexposed()), Name: "ours", Command: []string{"provisionerd", kubeconfig.CredentialFlag, server}}
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestMergeKeepsAllElse(t *testing.T) {
	dir := t.TempDir()
	target, path := filepath.Join(dir, "dotfile"), filepath.Join(dir, "config")
	require.NoError(t, os.WriteFile(target, []byte(theirs), 0o640))
	require.NoError(t, os.Symlink(target, path))
	c := contextFor(t, "https://a.example.com")
	require.NoError(t, c.Merge(path))

	merged := read(t, target)
	for line := range strings.Lines(strings.TrimSuffix(theirs, "users: null\n")) {
		require.Contains(t, merged, line)
	}
	require.NotContains(t, merged, "hunter2")
	stat, err := os.Stat(target)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o640), stat.Mode())

	require.NoError(t, os.WriteFile(target, []byte(strings.Replace(merged, "    user: ours\n", "    user: ours\n    namespace: mine\n", 1)), 0o600))
	c.Tunnel = "127.0.0.1:20001"
	require.NoError(t, c.Merge(path))
	config, err := clientcmd.LoadFromFile(target)
	require.NoError(t, err)
	require.Equal(t, "work", config.CurrentContext)
	require.Len(t, config.Clusters, 2)
	require.Equal(t, "mine", config.Contexts["ours"].Namespace)
	require.Equal(t, "https://127.0.0.1:20001", config.Clusters["ours"].Server)
	require.Equal(t, "kubernetes.default.svc", config.Clusters["ours"].TLSServerName)
	require.Equal(t, "CA", string(config.Clusters["ours"].CertificateAuthorityData))
	require.Equal(t, c.Command[1:], config.AuthInfos["ours"].Exec.Args)
}

func TestMergeIntoFilesWithNoContext(t *testing.T) {
	for _, text := range []string{"absent", "", `{"apiVersion": "v1", "kind": "Config", "clusters": [], "current-context": ""}`} {
		path := filepath.Join(t.TempDir(), ".kube", "config")
		if text != "absent" {
			path = filepath.Join(t.TempDir(), "config")
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		}
		require.NoError(t, contextFor(t, "https://a.example.com").Merge(path))
		config, err := clientcmd.LoadFromFile(path)
		require.NoError(t, err)
		require.NoError(t, clientcmd.Validate(*config))
		require.Equal(t, "ours", config.CurrentContext)
	}
}

func TestARefusedMergeChangesNothing(t *testing.T) {
	other, err := contextFor(t, "https://b.example.com").YAML()
	require.NoError(t, err)
	c := contextFor(t, "https://a.example.com")
	path := filepath.Join(t.TempDir(), "config")
	for text, want := range map[string]string{
		"clusters: [": "not a valid kubeconfig",
		strings.ReplaceAll(theirs, "work", "ours"): "choose another with --context",
		string(other): "choose another with --context",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		require.ErrorContains(t, c.Merge(path), want)
		require.Equal(t, text, read(t, path))
	}
	require.NoError(t, os.WriteFile(path+".lock", nil, 0o600))
	require.ErrorContains(t, c.Merge(path), "another program is changing")
	require.FileExists(t, path+".lock")
}
