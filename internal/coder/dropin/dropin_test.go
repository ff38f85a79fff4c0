package dropin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/coder/dropin"
)

const (
	workspaceID = "11111111-1111-1111-1111-111111111111"
	// An imported cluster is built with no Kubernetes in reach.
	imported = "resource \"workspace_cluster\" \"main\" {\nimported {}\n}\n"
)

type line struct {
	Level   string `json:"@level"`
	Message string `json:"@message"`
}

// outcome is how a job ended.
type outcome struct {
	// failed names the command that failed, if any.
	failed string
	log    []line
	state  []byte
}

// reason returns the errors that end the log, as one line.
func (o outcome) reason() string {
	var words []string
	for _, line := range o.log {
		if words = append(words, line.Message); line.Level != "error" {
			words = nil
		}
	}
	return strings.Join(words, " ")
}

// runJob runs the commands of Coder's built-in provisioner in a new folder. The
// transition "import" stands for a push.
func runJob(t *testing.T, main, transition string, state []byte, flags ...string) (o outcome) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("main.tf", []byte(main), 0o600))
	commands := []string{"init -json", "plan -json -out=plan", "apply -json plan"}
	buildID := workspaceID
	if transition == "import" {
		transition, buildID, commands = "start", "", commands[:2]
	}
	t.Setenv("CODER_WORKSPACE_ID", workspaceID)
	t.Setenv("CODER_WORKSPACE_BUILD_ID", buildID)
	t.Setenv("CODER_WORKSPACE_TRANSITION", "")
	for i, command := range commands {
		// Coder gives init neither the transition nor the state.
		if i == 1 {
			t.Setenv("CODER_WORKSPACE_TRANSITION", transition)
			require.NoError(t, os.WriteFile("terraform.tfstate", state, 0o600))
		}
		var stdout, stderr strings.Builder
		code := dropin.Run(t.Context(), slices.Insert(strings.Fields(command), 1, flags...), &stdout, &stderr)
		require.Empty(t, stderr.String())
		for text := range strings.Lines(stdout.String()) {
			var logged line
			require.NoError(t, json.Unmarshal([]byte(text), &logged))
			o.log = append(o.log, logged)
		}
		if code != 0 {
			o.failed = strings.Fields(command)[0]
			break
		}
	}
	o.state, _ = os.ReadFile("terraform.tfstate")
	return o
}

func TestADeleteGoesOnWhileTheModulesSourceIsDown(t *testing.T) {
	var requests atomic.Int64
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusGone)
	}))
	defer down.Close()
	main := imported + fmt.Sprintf(`module "tools" { source = "%s/tools.zip" }`, down.URL)
	started := runJob(t, imported, "start", nil)
	require.Empty(t, started.failed, started.log)

	for _, transition := range []string{"import", "start"} {
		refused := runJob(t, main, transition, started.state)
		require.Equal(t, "plan", refused.failed)
		require.Contains(t, refused.reason(), "main.tf:4:")
		require.Contains(t, refused.reason(), "410")
	}
	requests.Store(0)
	deleted := runJob(t, main, "destroy", started.state)
	require.Empty(t, deleted.failed, deleted.log)
	require.Contains(t, fmt.Sprint(deleted.log), "kubectl delete namespace")
	require.NotContains(t, fmt.Sprint(deleted.log), "{error ")
	require.EqualValues(t, 1, requests.Load(), "only init waits for the source")
}

func TestTheCauseOfAFailedApplyEndsTheLogInShortLines(t *testing.T) {
	// A delete first looks for the management cluster in apply.
	t.Setenv("PROVISIONERD_KUBECONFIG", "/no/such/folder/with/the/kubeconfig/of/the/management/cluster")
	state := []byte(`{"provisionerd":1,"namespace":"coder-` + workspaceID + `"}`)
	got := runJob(t, `resource "workspace_cluster" "main" {}`, "destroy", state)
	require.Equal(t, "apply", got.failed)
	require.Contains(t, got.reason(), "/no/such/folder")
	require.Greater(t, len(got.reason()), 100)
	require.Equal(t, 1, strings.Count(fmt.Sprint(got.log), "Error: "))
	for _, line := range got.log {
		require.LessOrEqual(t, len(line.Message), 100)
	}
}

func TestAFlagOfALaterCoderEndsNoBuild(t *testing.T) {
	var state []byte
	for _, transition := range []string{"start", "stop", "destroy"} {
		o := runJob(t, imported, transition, state, "-parallelism=3")
		require.Empty(t, o.failed, o.reason())
		require.Contains(t, fmt.Sprint(o.log), "does not know Terraform's flag -parallelism")
		state = o.state
	}
}
