package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
)

const coderURL = "https://coder.example.com"

func predictorOf(t *testing.T, settings engine.Settings, main string, variables ...*proto.VariableValue) *engine.Predictor {
	predictor, _, err := engine.LoadPredictor(t.Context(), settings, nil, trial(t, main).Files)
	require.NoError(t, err)
	_, err = predictor.Import(t.Context(), coderURL, variables)
	require.NoError(t, err)
	return predictor
}

func withoutCluster() engine.Settings {
	settings := engine.DefaultSettings()
	settings.Kubeconfig = "absent"
	return settings
}

// updateOf takes the last build's parameters as names and values in turn.
func updateOf(state string, parameters ...string) engine.Update {
	update := engine.Update{State: []byte(state), Metadata: &proto.Metadata{CoderUrl: coderURL, WorkspaceId: workspaceID, WorkspaceOwner: "ada"}}
	for i := 0; i < len(parameters); i += 2 {
		update.Parameters = append(update.Parameters, codersdk.WorkspaceBuildParameter{Name: parameters[i], Value: parameters[i+1]})
	}
	return update
}

func parameter(name, body string) string {
	return fmt.Sprintf(`data "coder_parameter" %q {;name = %[1]q;%s;};`, name, body)
}

// telling refuses ada's workspaces with the value of an expression, so that a test can see it.
func telling(expression string) string {
	return `data "coder_workspace_owner" "me" {};resource "terraform_data" "tell" {;lifecycle {;precondition {;` +
		`condition = data.coder_workspace_owner.me.name != "ada";error_message = "told <${` + expression + `}>";};};};`
}

func TestAPredictionHasTheInputsOfAnUpdate(t *testing.T) {
	t.Parallel()
	const options = `option {;name = "a";value = "a";};option {;name = "b";value = "b";}`
	tellP := telling("data.coder_parameter.p.value")
	dependent := parameter("p", `default = "a"`) + parameter("q", `count = data.coder_parameter.p.value == "b" ? 1 : 0`)
	for name, c := range map[string]struct {
		main    string
		update  engine.Update
		verdict engine.Verdict
		reason  string
	}{
		"the last value is kept":      {parameter("p", `default = "new"`) + tellP, updateOf("", "p", "old"), engine.Refused, "told <old>"},
		"a new parameter":             {parameter("p", `default = "new"`) + tellP, updateOf("", "gone", "x"), engine.Refused, "told <new>"},
		"an ephemeral one is reset":   {parameter("p", `default = "new";ephemeral = true;mutable = true`) + tellP, updateOf("", "p", "old"), engine.Refused, "told <new>"},
		"a required one has a value":  {parameter("p", ""), updateOf("", "p", "old"), engine.OK, ""},
		"a required one is new":       {parameter("p", ""), updateOf(""), engine.NeedsInput, `"p" is new, and has no default`},
		"an option is gone":           {parameter("p", `default = "a";mutable = true;`+options), updateOf("", "p", "c"), engine.NeedsInput, `"p" no longer allows`},
		"an immutable option is gone": {parameter("p", `default = "a";`+options), updateOf("", "p", "c"), engine.Refused, "valid option"},
		"a required one is hidden":    {dependent, updateOf("", "p", "a"), engine.OK, ""},
		"a required one appears":      {dependent, updateOf("", "p", "b"), engine.NeedsInput, `"q" is new`},
		"a masked value":              {parameter("p", `default = "";styling = jsonencode({ mask_input = true })`) + tellP, updateOf("", "p", "hunter2"), engine.Refused, "told <(sensitive)>"},
		"the owner's secret":          {`data "coder_secret" "s" {;env = "TOKEN";help_message = "Add it.";};`, updateOf(""), engine.OK, ""},
		"Terraform's state":           {parameter("p", ""), updateOf(`{"terraform_version": "1.9.0"}`), engine.Terraform, "written by Terraform"},
		"a newer release's state":     {agent, updateOf(`{"provisionerd": 99}`), engine.Refused, "newer release"},
		"no kubeconfig":               {pod(""), updateOf(""), engine.Unreadable, "absent"},
		"an imported cluster":         {block("cluster", "imported {}"), updateOf(""), engine.OK, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := predictorOf(t, withoutCluster(), c.main).Predict(t.Context(), c.update)
			require.Equal(t, c.verdict, got.Verdict, got.Reason)
			require.Contains(t, got.Reason, c.reason)
		})
	}
}

func TestAPredictionShowsNoSensitiveVariable(t *testing.T) {
	t.Parallel()
	main := `variable "token" {;sensitive = true;};` + telling("nonsensitive(var.token)")
	got := predictorOf(t, withoutCluster(), main, &proto.VariableValue{Name: "token", Value: "hunter2", Sensitive: true}).Predict(t.Context(), updateOf(""))
	require.Contains(t, got.Reason, "told <(sensitive)>")
}

func TestWorkspacesShareTheAnswerToTheSameRequest(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, r.URL.Path)
	}))
	defer server.Close()
	predictor := predictorOf(t, withoutCluster(),
		parameter("p", `default = "a"`)+`data "http" "h" {;url = "`+server.URL+`/${data.coder_parameter.p.value}";};`+telling("data.http.h.response_body"))
	requests.Store(0)
	for _, value := range []string{"a", "b", "a", "b"} {
		require.Contains(t, predictor.Predict(t.Context(), updateOf("", "p", value)).Reason, "told </"+value+">")
	}
	require.EqualValues(t, 2, requests.Load())
}

// A pod that kept its old mount would name a volume that the template no longer has.
func TestTheStopOfAnUpdateEndsAPodsIgnoredChanges(t *testing.T) {
	t.Parallel()
	main := agent + `data "coder_workspace" "me" {};` + block("cluster", "imported {}") + block("volume", `name = "old";size = "1Gi"`) + block("pod",
		`count = data.coder_workspace.me.start_count;agent_id = coder_agent.main.id;image = "dev";mount {;volume = "old";path = "/a";};lifecycle {;ignore_changes = [mount];}`)
	first := build(t, main, proto.WorkspaceTransition_START, nil)
	require.Empty(t, first.err)

	predictor, update := predictorOf(t, withoutCluster(), strings.ReplaceAll(main, `"old"`, `"new"`)), updateOf(string(first.state))
	require.Equal(t, engine.Refused, predictor.Predict(t.Context(), update).Verdict)
	update.StopsFirst = true
	require.Equal(t, engine.Prediction{Verdict: engine.OK}, predictor.Predict(t.Context(), update))
}
