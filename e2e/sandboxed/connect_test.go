package sandboxed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

func TestRefusedConnectionSaysWhy(t *testing.T) {
	t.Parallel()
	website := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Welcome</html>") }))
	t.Cleanup(website.Close)
	for name, c := range map[string]struct {
		server coderd.Options
		env    map[string]string
		want   string
	}{
		"bad token":  {env: map[string]string{"CODER_SESSION_TOKEN": "wrong-planted"}, want: "refused the credential"},
		"bad key":    {env: map[string]string{"CODER_SESSION_TOKEN": "", "CODER_PROVISIONER_DAEMON_KEY": "wrong-planted"}, want: "CODER_PROVISIONER_DAEMON_KEY"},
		"no licence": {server: coderd.Options{Edition: coderd.Unlicensed}, want: "Premium licence"},
		"AGPL":       {server: coderd.Options{Edition: coderd.AGPL}, want: "Premium licence"},
		"too old":    {server: coderd.Options{APIVersion: "1.10"}, want: "Upgrade Coder to"},
		"wrong URL":  {env: map[string]string{"CODER_URL": website.URL}, want: "CODER_URL"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			daemon := env.WithOwnCoder(t, c.server).LaunchDaemon(t, harness.DaemonOptions{Env: c.env})
			require.Equal(t, 1, daemon.AwaitExit(t))
			require.Contains(t, daemon.Output(), c.want)
			require.NotContains(t, daemon.Output(), "wrong-planted")
		})
	}
}

func TestEachCredentialServesImportsWithNoCluster(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"CODER_SESSION_TOKEN", "CODER_PROVISIONER_DAEMON_PSK", "CODER_PROVISIONER_DAEMON_KEY"} {
		own := env.WithOwnCoder(t, coderd.Options{KeyTags: map[string]string{"provisioner": "vcluster"}})
		changes := map[string]string{"KUBECONFIG": "", "CODER_SESSION_TOKEN": ""}
		changes[variable] = map[string]string{
			"CODER_SESSION_TOKEN": own.Token, "CODER_PROVISIONER_DAEMON_PSK": own.Coderd.PSK, "CODER_PROVISIONER_DAEMON_KEY": own.Coderd.Key,
		}[variable]
		own.StartDaemon(t, harness.DaemonOptions{Env: changes})

		template := own.Push(t, own.Shipped(t, "vcluster"))
		template.DryRun(t, nil).Succeed(t)
		require.Contains(t, template.Workspace(t).Begin(t, harness.Start).Fail(t).Error, "--kubeconfig")
		for _, tags := range own.Coderd.Daemons() {
			require.Equal(t, "vcluster", tags["provisioner"])
		}
	}
}

// gate serves a data source, and so holds the jobs that read it until it is opened.
type gate struct {
	source  harness.Source
	arrived chan struct{}
	open    func()
}

func newGate(t *testing.T) gate {
	opened, open := context.WithCancel(t.Context())
	g := gate{arrived: make(chan struct{}, 100), open: open}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		g.arrived <- struct{}{}
		<-opened.Done()
	}))
	t.Cleanup(server.Close)
	g.source = harness.Minimal().With("gate.tf", fmt.Sprintf(`data "http" "gate" { url = %q }`, server.URL))
	return g
}

func TestJobsRunAtOnceAndOutliveSIGTERM(t *testing.T) {
	t.Parallel()
	own, g := withDaemon(t, harness.DaemonOptions{Args: []string{"--concurrency=3"}}), newGate(t)
	var running []*harness.Job
	for range 3 {
		running = append(running, own.BeginPush(t, g.source))
		<-g.arrived
	}
	queued := own.BeginPush(t, harness.Minimal())
	own.Daemon.Signal(syscall.SIGTERM)
	own.Daemon.AwaitOutput(t, "drain")
	g.open()
	for _, job := range running {
		job.Succeed(t)
	}
	require.Zero(t, own.Daemon.AwaitExit(t))
	report, err := queued.Report(t.Context())
	require.NoError(t, err)
	require.Equal(t, codersdk.ProvisionerJobPending, report.Status)
}

func TestBuildOutlivesCoderRestartAndSIGTERM(t *testing.T) {
	t.Parallel()
	own := withDaemon(t, harness.DaemonOptions{})
	w := own.Push(t, harness.Minimal()).Workspace(t)
	job := w.Begin(t, harness.Start)
	job.AwaitLog(t, "Creating a vcluster")
	own.Coderd.Down()
	own.Daemon.Signal(syscall.SIGTERM)
	harness.Eventually(t, w.Inner(t).Probe)
	own.Coderd.Up()

	require.Contains(t, job.Succeed(t).Log(), "API server is ready", "what was logged meanwhile arrives")
	require.Equal(t, "up", w.Run(t, "echo up"))
	require.Zero(t, own.Daemon.AwaitExit(t))
}

func TestHealthMetricsAndJSONLog(t *testing.T) {
	t.Parallel()
	port, err := process.FreePort(t.Context())
	require.NoError(t, err)
	own := withDaemon(t, harness.DaemonOptions{Args: []string{
		"--prometheus-enable", "--prometheus-address", process.Loopback(port), "--log-json=/dev/stderr", "--log-human=/dev/null",
	}})
	get := func(path string, status int) (body string) {
		harness.Eventually(t, func(ctx context.Context) error {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+process.Loopback(port)+path, nil)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			data, err := io.ReadAll(response.Body)
			if body = string(data); response.StatusCode != status {
				return errors.New(path + " answers " + response.Status)
			}
			return err
		})
		return body
	}
	get("/readyz", http.StatusOK)
	w := own.Push(t, harness.WithBadValues(t)).Workspace(t)
	w.Begin(t, harness.Start).Fail(t)

	metrics := get("/metrics", http.StatusOK)
	for _, series := range []string{
		`provisionerd_failures_total{reason="helm"} 1`, `provisionerd_phase_seconds_count{phase="wait helm release"} 1`, "coderd_provisionerd_job_timings_seconds_count",
	} {
		require.Contains(t, metrics, series)
	}
	require.Contains(t, own.Daemon.Output(), `"workspace_id":"`+w.ID+`"`)
	for line := range strings.Lines(own.Daemon.Output()) {
		require.True(t, strings.HasPrefix(line, "{"), line)
	}

	own.Coderd.Down()
	get("/readyz", http.StatusServiceUnavailable)
	get("/healthz", http.StatusOK)
	own.Coderd.Up()
	get("/readyz", http.StatusOK)
}
