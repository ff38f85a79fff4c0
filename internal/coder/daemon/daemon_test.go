package daemon

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

// gated returns a provisioner whose Apply logs, then waits to be released or canceled.
func gated() (p steps, entered chan *provisionersdk.Session, release chan struct{}) {
	entered, release = make(chan *provisionersdk.Session, 10), make(chan struct{})
	p.apply = func(s *provisionersdk.Session, _ *sdkproto.ApplyRequest, canceled <-chan struct{}) *sdkproto.ApplyComplete {
		entered <- s
		select {
		case <-release:
			return &sdkproto.ApplyComplete{State: []byte("state")}
		case <-canceled:
			return &sdkproto.ApplyComplete{State: []byte("partial"), Error: "canceled"}
		}
	}
	return p, entered, release
}

func TestWorkersRunJobsAtOnce(t *testing.T) {
	t.Parallel()
	s := newServer()
	p, entered, release := gated()
	start(t, s, Options{Provisioner: p, Workers: []string{"a", "b", "c"}})
	for _, id := range []string{"1", "2", "3"} {
		s.jobs <- build(id)
		receive(t, entered)
	}
	close(release)
	require.ElementsMatch(t, []string{"1", "2", "3"}, []string{receive(t, s.completed).GetJobId(), receive(t, s.completed).GetJobId(), receive(t, s.completed).GetJobId()})
	require.ElementsMatch(t, []string{"a", "b", "c"}, s.dialed())
}

func TestDrainFinishesTheJobAndTakesNoOther(t *testing.T) {
	t.Parallel()
	s := newServer()
	p, entered, release := gated()
	d := start(t, s, Options{Provisioner: p})
	s.jobs <- build("running")
	receive(t, entered)
	require.NoError(t, d.Ready())

	d.drain()
	eventually(t, func() bool { return d.Ready() != nil })
	s.jobs <- build("queued")
	close(release)
	require.NoError(t, receive(t, d.exited))
	require.Equal(t, "running", receive(t, s.completed).GetJobId())
	require.Len(t, s.jobs, 1)
}

func TestDrainRunsAJobAssignedAtTheLastMoment(t *testing.T) {
	t.Parallel()
	s := newServer()
	s.lastMinute = build("late")
	d := start(t, s, Options{})
	receive(t, s.waiting)
	d.drain()
	require.Equal(t, "late", receive(t, s.completed).GetJobId())
}

func TestDrainTimeoutCancelsAndKeepsState(t *testing.T) {
	t.Parallel()
	s := newServer()
	p, entered, _ := gated()
	d := start(t, s, Options{Provisioner: p, DrainTimeout: time.Millisecond})
	s.jobs <- build("slow")
	receive(t, entered)
	d.drain()
	require.Equal(t, "partial", string(receive(t, s.failed).GetWorkspaceBuild().GetState()))
}

func TestCancelInTheAnswerToLogs(t *testing.T) {
	t.Parallel()
	s := newServer()
	s.cancelOnLogs = true
	p, entered, _ := gated()
	start(t, s, Options{Provisioner: p})
	s.jobs <- build("chatty")
	receive(t, entered).ProvisionLog(sdkproto.LogLevel_INFO, "waiting")
	require.Equal(t, "canceled", receive(t, s.failed).GetError())
}

func TestJobOutlivesAnOutage(t *testing.T) {
	t.Parallel()
	// An ingress without a back end answers 404, as a server that is not Coder does. A database's failover gives a 401.
	for _, outage := range []error{errors.New("connection refused"), &RefusedError{Reason: NotCoder}, &RefusedError{Reason: BadCredential}} {
		s := newServer()
		p, entered, release := gated()
		d := start(t, s, Options{Provisioner: p})
		s.jobs <- build("job")
		session := receive(t, entered)

		s.answerDials(outage)
		session.ProvisionLog(sdkproto.LogLevel_INFO, "first")
		// Six dials take longer than a heartbeat.
		eventually(t, func() bool { return len(s.dialed()) > 7 })
		require.EqualError(t, d.Ready(), "not connected to Coder")
		session.ProvisionLog(sdkproto.LogLevel_INFO, "second")
		close(release)
		s.answerDials(nil)

		require.Equal(t, "state", string(receive(t, s.completed).GetWorkspaceBuild().GetState()))
		require.Equal(t, []string{"first", "second"}, s.lines)
		require.Empty(t, s.failed)
	}
}

func TestRefusalEndsTheDaemon(t *testing.T) {
	t.Parallel()
	s := newServer()
	s.answerDials(&RefusedError{NotCoder, "not Coder"})
	require.EqualError(t, receive(t, start(t, s, Options{Workers: []string{"a", "b"}}).exited), "not Coder")

	var d Daemon
	deleted := &RefusedError{BadCredential, "key deleted"}
	require.True(t, d.isFinal(deleted, 0))
	d.everConnected.Store(true)
	require.False(t, d.isFinal(deleted, reapedAfter-time.Second))
	require.True(t, d.isFinal(deleted, reapedAfter))
}

func TestPanicFailsOneJob(t *testing.T) {
	t.Parallel()
	s := newServer()
	start(t, s, Options{Provisioner: steps{apply: func(_ *provisionersdk.Session, r *sdkproto.ApplyRequest, _ <-chan struct{}) *sdkproto.ApplyComplete {
		if r.GetMetadata().GetWorkspaceId() == "workspace-of-bad" {
			panic("hunter2")
		}
		return &sdkproto.ApplyComplete{}
	}}})
	s.jobs <- build("bad")
	s.jobs <- build("good")
	failure := receive(t, s.failed).GetError()
	require.Contains(t, failure, "panicked")
	require.NotContains(t, failure, "hunter2")
	require.Equal(t, "good", receive(t, s.completed).GetJobId())
}

func TestRejectedCompletionKeepsState(t *testing.T) {
	t.Parallel()
	s := newServer()
	s.rejectCompletion = true
	start(t, s, Options{})
	s.jobs <- build("job")
	failure := receive(t, s.failed)
	require.Contains(t, failure.GetError(), "duplicate agent name")
	require.Equal(t, "state", string(failure.GetWorkspaceBuild().GetState()))
}

func TestLargeModulesTravelInPieces(t *testing.T) {
	t.Parallel()
	modules := bytes.Repeat([]byte("module"), 1<<20)
	want := sha256.Sum256(modules)
	handedBack := make(chan [sha256.Size]byte, 1)
	s := newServer()
	start(t, s, Options{Provisioner: steps{init: func(r *provisionersdk.InitRequest) *sdkproto.InitComplete {
		if r.GetOmitModuleFiles() {
			handedBack <- sha256.Sum256(r.ModuleArchive)
			return &sdkproto.InitComplete{}
		}
		return &sdkproto.InitComplete{ModuleFiles: modules}
	}}})

	s.jobs <- &proto.AcquiredJob{JobId: "import", Type: &proto.AcquiredJob_TemplateImport_{
		TemplateImport: &proto.AcquiredJob_TemplateImport{Metadata: &sdkproto.Metadata{}},
	}}
	require.Equal(t, want[:], receive(t, s.completed).GetTemplateImport().GetModuleFilesHash())

	job := build("build")
	job.GetWorkspaceBuild().Metadata.TemplateVersionModulesFile = uuid.NewString()
	s.jobs <- job
	require.Equal(t, want, receive(t, handedBack))
	receive(t, s.completed)
}

func TestJobIsObservable(t *testing.T) {
	t.Parallel()
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	var log entries
	spans, registry, s := tracetest.NewSpanRecorder(), prometheus.NewRegistry(), newServer()
	d := start(t, s, Options{
		Logger:   slog.Make(&log).Leveled(slog.LevelDebug),
		Registry: registry,
		Tracing:  sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
	})
	get := func(path string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		d.handler(registry).ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		return response
	}
	job := build("job")
	job.TraceMetadata = map[string]string{"traceparent": "00-" + traceID + "-00f067aa0ba902b7-01"}
	job.GetWorkspaceBuild().RichParameterValues = []*sdkproto.RichParameterValue{{Name: "password", Value: "hunter2"}}
	described := job.GetWorkspaceBuild().GetMetadata()
	described.WorkspaceOwner, described.WorkspaceName, described.TemplateName, described.TemplateVersion = "private-owner", "private-name", "go", "private-version"
	s.jobs <- job
	receive(t, s.completed)
	require.Equal(t, http.StatusOK, get("/readyz").Code)
	d.drain()
	require.NoError(t, receive(t, d.exited))

	require.Equal(t, http.StatusServiceUnavailable, get("/readyz").Code)
	require.Equal(t, http.StatusOK, get("/healthz").Code)
	require.Contains(t, get("/metrics").Body.String(), `coderd_provisionerd_job_timings_seconds_count{provisioner="terraform",status="success"} 1`)
	require.Regexp(t, `coderd_workspace_builds_total\{status="success",template_name="go",.*\} 1`, get("/metrics").Body.String())
	require.NotContains(t, get("/metrics").Body.String(), "private-")
	require.NotEmpty(t, spans.Ended())
	for _, span := range spans.Ended() {
		require.Equal(t, traceID, span.SpanContext().TraceID().String(), span.Name())
	}
	log.mu.Lock()
	defer log.mu.Unlock()
	logged := fmt.Sprint(log.seen)
	require.Contains(t, logged, "{job_id job} {job_type start} {workspace_id workspace-of-job}")
	require.NotContains(t, logged, "hunter2")
}
