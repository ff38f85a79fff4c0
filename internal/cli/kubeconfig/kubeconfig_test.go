package kubeconfig_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/cli/kubeconfig"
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
		case current.Load() == nil:
			w.WriteHeader(http.StatusGone)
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
