package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

func TestAgentsUseTheProvidersURL(t *testing.T) {
	rendered := render(t, trial(t, `provider "coder" { url = "http://coder.internal:8080" };`+pod("")))
	script := objectsOf[appsv1.Deployment](t, rendered, "Deployment")[0].Spec.Template.Spec.Containers[0].Command[2]
	require.Contains(t, script, "http://coder.internal:8080/bin/coder-linux-amd64")
	require.NotContains(t, script, "coder.example.com")

	planned := build(t, `provider "coder" { url = "coder.internal" };`+agent, proto.WorkspaceTransition_START, nil)
	require.Contains(t, planned.err, "must begin with http:// or https://")
}

func TestAUserSecretIsMissingForItsTrueReason(t *testing.T) {
	const main = `data "coder_secret" "a" {;env = "TOKEN";help_message = "Add one.";}`
	const newer, missing = "gives no user secrets to provisioners: it speaks provisioner API 1.18", "has no secret for TOKEN: Add one."
	for name, c := range map[string]struct{ api, buildID, want string }{
		"a push to 1.17":               {api: "1.17"},
		"a push to 1.18":               {api: "1.18", want: newer},
		"a start on 1.17":              {api: "1.17", buildID: workspaceID, want: missing},
		"a start on 1.18":              {api: "1.18", buildID: workspaceID, want: newer},
		"a start on an unknown server": {buildID: workspaceID, want: "If the owner has it, this Coder server's provisioner API is newer"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"provisioner_api_version": %q}`, c.api)
		}))
		t.Cleanup(server.Close)
		address, err := url.Parse(server.URL)
		require.NoError(t, err)

		job := newEngine().ServeFor(codersdk.New(address)).NewJob(report.Discard)
		require.Empty(t, job.Init(t.Context(), trial(t, main).Files, nil, false).Error)
		got := job.Plan(t.Context(), &proto.PlanRequest{Metadata: &proto.Metadata{WorkspaceId: workspaceID, WorkspaceBuildId: c.buildID}}).Error
		require.Contains(t, got, c.want, name)
		require.Equal(t, c.want == "", got == "", name)
	}
}
