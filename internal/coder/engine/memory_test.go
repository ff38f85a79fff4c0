package engine_test

import (
	"context"
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
)

// history is a workspace whose memory is in Coder's state, so that it needs no cluster.
type history struct {
	t *testing.T
	// cluster is added to every version.
	cluster string
	state   []byte
	log     string
}

// attempt is one build of a history.
type attempt struct {
	main       string
	transition proto.WorkspaceTransition
	parameters map[string]string
	canceled   bool
}

func (h *history) build(a attempt) built {
	h.log = ""
	log, files := func(_ proto.LogLevel, line string) { h.log += line + "\n" }, trial(h.t, `data "coder_workspace" "me" {};`+a.main+h.cluster).Files
	job := newEngine().NewJob(log)
	require.Empty(h.t, job.Init(h.t.Context(), files, nil, true).Error)
	req := &proto.PlanRequest{State: h.state, Metadata: &proto.Metadata{
		WorkspaceTransition: a.transition, WorkspaceId: workspaceID, WorkspaceBuildId: workspaceID, CoderUrl: "https://coder.example.com",
		WorkspaceOwnerSessionToken: "planted-session",
	}}
	for name, value := range a.parameters {
		req.RichParameterValues = append(req.RichParameterValues, &proto.RichParameterValue{Name: name, Value: value})
	}
	if planned := job.Plan(h.t.Context(), req); planned.Error != "" {
		h.state = job.State()
		return built{err: planned.Error}
	}
	ctx, cancel := context.WithCancel(h.t.Context())
	defer cancel()
	if a.canceled {
		cancel()
	}
	// The apply is another process's, as in the drop-in.
	saved, err := job.SavePlan()
	require.NoError(h.t, err)
	later := newEngine().NewJob(log)
	require.NoError(h.t, later.LoadPlan(h.t.Context(), req, saved))
	require.Empty(h.t, later.Init(h.t.Context(), files, nil, true).Error)
	applied := later.Apply(ctx)
	if h.state = applied.State; len(later.Result().Instances) > 0 {
		job = later
	}
	return built{applied.Error, applied.State, job.Graph()}
}

// start returns the value that main shows.
func (h *history) start(main string) string {
	return item(h.t, h.build(attempt{main: main, transition: start}), "a")
}

func (h *history) stop(main string) {
	require.Empty(h.t, h.build(attempt{main: main, transition: stop}).err)
}

func withEachStateKind(t *testing.T, test func(t *testing.T, h *history)) {
	for name, cluster := range map[string]string{"none": "", "imported": block("cluster", "imported {}")} {
		t.Run(name, func(t *testing.T) { test(t, &history{t: t, cluster: cluster}) })
	}
}

func generated(body string) string {
	return `resource "random_string" "a" {;length = 20;` + body + `;};` + shown(`join("", random_string.a[*].result)`)
}

const perRun = "count = data.coder_workspace.me.start_count"

func TestVersionThatNeverStartedForgetsNothing(t *testing.T) {
	for name, second := range map[string]string{
		"removes the value":   shown(`""`),
		"replaces it":         generated(`keepers = { a = 1 }`),
		"ends it at the stop": generated(perRun),
		"moves it":            `resource "random_string" "b" { length = 20 };moved {;from = random_string.a;to = random_string.b;};`,
	} {
		t.Run(name, func(t *testing.T) {
			withEachStateKind(t, func(t *testing.T, h *history) {
				first := h.start(generated(""))
				h.stop(second)
				require.Equal(t, first, h.start(generated("")), "after a stop")
				h.build(attempt{main: second, transition: start, canceled: true})
				h.stop(second)
				h.stop(second)
				require.Equal(t, first, h.start(generated("")), "after a canceled start")
			})
		})
	}
}

func TestParametersThatNeverStartedForgetNothing(t *testing.T) {
	main := `data "coder_parameter" "on" {;name = "on";default = "1";};` + generated("count = data.coder_parameter.on.value")
	withEachStateKind(t, func(t *testing.T, h *history) {
		first := h.start(main)
		require.Empty(t, h.build(attempt{main: main, transition: stop, parameters: map[string]string{"on": "0"}}).err)
		require.Equal(t, first, h.start(main))
	})
}

func TestValueOfAnUnfinishedStartIsUsedAgain(t *testing.T) {
	second, third := generated(`keepers = { a = 2 }`), generated(`keepers = { a = 3 }`)
	withEachStateKind(t, func(t *testing.T, h *history) {
		first := h.start(generated(""))
		tried := item(t, h.build(attempt{main: second, transition: start, canceled: true}), "a")
		require.NotEqual(t, first, tried)
		h.build(attempt{main: third, transition: start, canceled: true})
		h.stop(generated(""))
		require.Equal(t, tried, h.start(second))
		require.NotContains(t, string(h.state), "pending")
		require.NotEqual(t, first, h.start(generated("")), "a completed start forgets what it replaced")
	})
}

func TestStopEndsWhatLastsOneRun(t *testing.T) {
	const ephemeral = `data "coder_parameter" "once" {;name = "once";default = "no";ephemeral = true;mutable = true;};`
	for _, body := range []string{perRun, `keepers = { a = data.coder_workspace.me.start_count }`} {
		withEachStateKind(t, func(t *testing.T, h *history) {
			main := ephemeral + generated(body)
			first := item(t, h.build(attempt{main: main, transition: start, parameters: map[string]string{"once": "yes"}}), "a")
			h.stop(main)
			require.NotEqual(t, first, h.start(main))
		})
	}
}

func TestIgnoreChangesAddedLaterKeepsAGeneratedValue(t *testing.T) {
	withEachStateKind(t, func(t *testing.T, h *history) {
		first := h.start(generated(`keepers = { a = 1 }`))
		for _, keeper := range []string{"2", "3"} {
			require.Equal(t, first, h.start(generated(`keepers = { a = `+keeper+` };lifecycle { ignore_changes = [keepers] }`)))
		}
	})
}

func TestIgnoreChangesAddedLaterInAnImportedCluster(t *testing.T) {
	main := func(image, lifecycle string) string {
		return agent + block("volume", `name = "home";size = "1Gi";storage_class = "`+image+`";`+strings.Replace(lifecycle, "image, env", "storage_class", 1)) +
			block("pod", perRun+`;agent_id = coder_agent.main.id;image = "`+image+`";env = { A = "`+image+`" };`+lifecycle) +
			shown(`join(" ", concat([workspace_volume.a.storage_class], workspace_pod.a[*].image, workspace_pod.a[*].env.A))`)
	}
	const ignore = "lifecycle { ignore_changes = [image, env] }"
	h := &history{t: t, cluster: block("cluster", "imported {}")}
	require.Equal(t, "old old old", h.start(main("old", "")))
	require.Equal(t, "old old new", h.start(main("new", ignore)))
	require.Contains(t, h.log, "now ignores changes of env, whose last value was secret or too large to store")
	require.Equal(t, "old old new", h.start(main("newer", ignore)))
	require.NotContains(t, h.log, "Warning")
	h.stop(main("newest", ignore))
	require.Equal(t, "old newest newest", h.start(main("newest", ignore)), "a stop ends the pod, under any version")
}

func TestArgumentsBringNoSecretIntoTheState(t *testing.T) {
	h := &history{t: t, cluster: block("cluster", `imported {};proxy { http = "http://user:planted-proxy@proxy" }`)}
	h.start(agent + shown(`"a"`) + `data "coder_workspace_owner" "me" {};` +
		`resource "coder_env" "a" {;agent_id = coder_agent.main.id;name = "A";value = "planted-literal";};` +
		`resource "random_id" "a" {;byte_length = 4;keepers = { a = "planted-keeper" };prefix = data.coder_workspace_owner.me.session_token;};` +
		block("manifest", `content = jsonencode({ apiVersion = "v1", kind = "Secret", metadata = { name = "a" }, stringData = { a = "planted-manifest" } })`) +
		block("pod", `agent_id = coder_agent.main.id;image = sensitive("planted-image");env = { A = "planted-env" };limits = { cpu = "1234m" }`))
	require.Contains(t, string(h.state), "1234m")
	require.NotContains(t, string(h.state), "planted")
}
