package bench

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// burst begins a build of each workspace at once.
func burst(t *scoped, workspaces []*harness.Workspace, transition codersdk.WorkspaceTransition) (jobs []*harness.Job) {
	for _, w := range workspaces {
		jobs = append(jobs, w.Begin(t, transition))
	}
	return jobs
}

func finish(t *scoped, jobs []*harness.Job) time.Duration {
	began := jobs[0].Succeed(t).Queued
	for _, job := range jobs {
		job.Succeed(t)
	}
	return time.Since(began).Round(100 * time.Millisecond)
}

func several(t *scoped, template *harness.Template, count int) (workspaces []*harness.Workspace) {
	for range count {
		workspaces = append(workspaces, template.Workspace(t))
	}
	return workspaces
}

func BenchmarkHundredInFlight(b *testing.B) {
	within(b, instantly(), func(t *scoped, env *harness.Env) {
		own := env.WithOwnCoder(t, coderd.Options{})
		daemon := own.StartDaemon(t, harness.DaemonOptions{Args: []string{"--concurrency=100"}})
		template := own.Push(t, own.Shipped(t, "vcluster"))
		idle := mebibytes(t, daemon.PID(), "VmRSS")
		release := env.Sandbox.Instant.Hold()
		jobs := burst(t, several(t, template, 100), harness.Start)
		for _, job := range jobs {
			job.AwaitLog(t, "Waiting for the agent's pod")
		}
		release()
		finish(t, jobs)
		fmt.Printf("100 workers: %.0f MiB idle, and at most %.0f MiB with a build each; %.0f MiB of either is the program's file\n",
			idle, mebibytes(t, daemon.PID(), "VmHWM"), mebibytes(t, daemon.PID(), "RssFile"))
	})
}

// wide matches a request for a collection that names no namespace.
var wide = regexp.MustCompile(`^/(api/v1|apis/[^/]+/[^/]+)/[a-z]+$`)

// probe makes first starts through a daemon whose requests are counted.
type probe struct {
	template        *harness.Template
	requests, lists atomic.Int64
	walls           []time.Duration
	counts          []int64
}

func newProbe(t *scoped, env *harness.Env) *probe {
	p, own := &probe{}, env.WithOwnCoder(t, coderd.Options{})
	own.StartDaemon(t, harness.DaemonOptions{Env: map[string]string{"KUBECONFIG": env.ProxyHost(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if p.requests.Add(1); r.Method == http.MethodGet && wide.MatchString(r.URL.Path) {
				p.lists.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	})}})
	p.template = own.Push(t, harness.Minimal())
	return p
}

func (p *probe) start(t *scoped) {
	p.requests.Store(0)
	p.walls = append(p.walls, took(p.template.Workspace(t).Start(t)))
	p.counts = append(p.counts, p.requests.Load())
}

func BenchmarkScale(b *testing.B) {
	within(b, instantly(), func(t *scoped, env *harness.Env) {
		port, err := process.FreePort(t.Context())
		require.NoError(t, err)
		own := env.WithOwnCoder(t, coderd.Options{})
		daemon := own.StartDaemon(t, harness.DaemonOptions{Args: []string{"--concurrency=50", "--prometheus-enable", "--prometheus-address=" + process.Loopback(port)}})
		workspaces, builds := several(t, own.Push(t, harness.Minimal()), 1000), 0
		for _, transition := range []codersdk.WorkspaceTransition{harness.Start, harness.Stop, harness.Start, harness.Stop} {
			for _, half := range [][]*harness.Workspace{workspaces[:500], workspaces[500:]} {
				wall := finish(t, burst(t, half, transition))
				builds += len(half)
				fmt.Printf("500 x %-5s in %6s; after %4d builds: %.0f MiB resident, %.0f goroutines\n", transition, wall, builds,
					mebibytes(t, daemon.PID(), "VmRSS"), figure(t, scrape(t, port), "go_goroutines"))
			}
		}
		// The two API servers take turns, so that both meet the same load on the machine.
		within(b, instantly(), func(t *scoped, empty *harness.Env) {
			many, few := newProbe(t, env), newProbe(t, empty)
			for range 21 {
				many.start(t)
				few.start(t)
			}
			compare("create among 1,000 workspaces, and among 10", median(many.walls), median(few.walls))
			fmt.Printf("requests of a create: %d and %d; lists of the whole cluster: %d\n", median(many.counts), median(few.counts), many.lists.Load())
		})
	})
}

func scrape(t *scoped, port int) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+process.Loopback(port)+"/metrics", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(text)
}
