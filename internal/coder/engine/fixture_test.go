package engine_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	workspaceID = "11111111-1111-1111-1111-111111111111"
	agent       = `resource "coder_agent" "main" {;os = "linux";arch = "amd64";};`
)

// block and lines let a template stand on one line of a table, with ; for a line break.
func block(kind, body string) string {
	return `resource "workspace_` + kind + `" "a" {;` + body + `;};`
}

func lines(text string) string { return strings.ReplaceAll(text, ";", "\n") + "\n" }

func pod(body string) string {
	return agent + block("cluster", "") + block("pod", `agent_id = coder_agent.main.id;image = "dev";`+body)
}

func filesOf(t testing.TB, contents map[string]string) *archive.Files {
	files := archive.New()
	for name, content := range contents {
		require.NoError(t, files.WriteFile(name, []byte(content), 0o644))
	}
	return files
}

func trial(t testing.TB, main string) engine.Trial {
	return engine.Trial{Files: filesOf(t, map[string]string{"main.tf": lines(main)}), Log: report.Discard}
}

// TestMain keeps the tests from the internet, where a push would look for vcluster's chart.
func TestMain(m *testing.M) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	if err := errors.Join(os.Setenv("HTTPS_PROXY", proxy.URL), os.Setenv("NO_PROXY", "localhost")); err != nil {
		panic(err)
	}
	m.Run()
}

// newEngine has no cluster and no chart in reach.
func newEngine() *engine.Engine {
	chartRepos := []string{"https://charts.loft.sh", "oci://example.com/charts", "oci://ghcr.io/stefanprodan/charts"}
	settings := engine.DefaultSettings()
	settings.Kubeconfig, settings.ChartRepos, settings.GivenNamespaces = "absent", chartRepos, []string{"clusters"}
	settings.ChartCache = os.DevNull
	settings.ManagementClusters = map[string]string{"eu": "absent", "us": "absent"}
	return engine.New(settings, nil)
}

func render(t *testing.T, trial engine.Trial) string {
	text, err := newEngine().Render(t.Context(), trial, proto.WorkspaceTransition_START)
	require.NoError(t, err)
	return text
}

// objectsOf returns the rendered objects of a kind.
func objectsOf[T any](t *testing.T, rendered, kind string) []T {
	objects, err := spec.ParseObjects(rendered)
	require.NoError(t, err)
	var typed []T
	for _, object := range objects {
		if object.GetKind() == kind {
			typed = append(typed, as[T](t, object))
		}
	}
	require.NotEmpty(t, typed, kind)
	return typed
}

func as[T any](t *testing.T, object *unstructured.Unstructured) (typed T) {
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
	return typed
}

// built is how a build ended.
type built struct {
	err   string
	state []byte
	graph *proto.GraphComplete
}

func build(t *testing.T, main string, transition proto.WorkspaceTransition, state []byte) built {
	job := newEngine().NewJob(report.Discard)
	require.Empty(t, job.Init(t.Context(), trial(t, main).Files, nil, true).Error)
	planned := job.Plan(t.Context(), &proto.PlanRequest{State: state, Metadata: &proto.Metadata{
		WorkspaceTransition: transition, WorkspaceId: workspaceID, WorkspaceBuildId: workspaceID, CoderUrl: "https://coder.example.com",
	}})
	if planned.Error != "" {
		return built{err: planned.Error, state: job.State()}
	}
	applied := job.Apply(t.Context())
	return built{applied.Error, applied.State, job.Graph()}
}
