// Package daemon connects a provisioner to Coder and runs its jobs: workers,
// reconnection, draining, health and metrics.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/codersdk/drpcsdk"
	"github.com/coder/coder/v2/provisionerd"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

// A Dialer opens one worker's connection to Coder. It returns a [*RefusedError]
// when trying again cannot help.
type Dialer func(ctx context.Context, worker string) (proto.DRPCProvisionerDaemonClient, error)

// Options configure a [Daemon].
type Options struct {
	Dial        Dialer
	Provisioner provisionersdk.Server
	// Workers holds the name under which each worker registers; see [WorkerNames].
	Workers []string
	// WorkDir holds a folder for each running job.
	WorkDir string
	// DrainTimeout is how long a drain waits before it cancels the jobs that
	// still run. Zero waits for ever.
	DrainTimeout time.Duration

	Logger slog.Logger
	// Registry and Tracing may be nil.
	Registry prometheus.Registerer
	Tracing  trace.TracerProvider
}

// A Daemon runs Coder's jobs, one at a time in each of its workers.
//
// It stands on the SDK's runner, not on provisionerd.Server: in Coder 2.34 that
// one cannot report a job that ends after Shutdown, and fails a job when the
// server restarts.
type Daemon struct {
	opts    Options
	tracer  trace.Tracer
	metrics provisionerd.Metrics

	connected     atomic.Int64
	everConnected atomic.Bool
	draining      atomic.Bool
	// outageLog keeps many workers from all reporting the same outage.
	outageLog rate.Sometimes
}

// New returns a daemon that does nothing until [Daemon.Run].
func New(opts Options) *Daemon {
	if opts.Tracing == nil {
		opts.Tracing = noop.NewTracerProvider()
	}
	d := &Daemon{
		opts:      opts,
		tracer:    opts.Tracing.Tracer("provisionerd"),
		outageLog: rate.Sometimes{Interval: 4 * time.Second},
	}
	d.metrics = d.registerMetrics(opts.Registry)
	return d
}

// Run serves jobs until ctx ends or Coder refuses the daemon. Either way it
// then drains: it takes no new job, and returns when the running ones are reported.
func (d *Daemon) Run(ctx context.Context) error {
	if err := os.MkdirAll(d.opts.WorkDir, 0o700); err != nil {
		return fmt.Errorf("create the work directory (choose another with --cache-dir): %w", err)
	}
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()

	conn, listener := drpcsdk.MemTransportPipe()
	served := make(chan error, 1)
	go func() {
		served <- provisionersdk.Serve(lifetime, guarded{d.opts.Provisioner, d.opts.Logger}, &provisionersdk.ServeOptions{
			Listener:      listener,
			WorkDirectory: d.opts.WorkDir,
			Logger:        d.opts.Logger.Named("session").Leveled(slog.LevelWarn),
		})
	}()

	group, accepting := errgroup.WithContext(ctx)
	patience, endPatience := context.WithCancel(lifetime)
	defer endPatience()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		<-accepting.Done()
		d.drain(lifetime, endPatience)
	}()
	for _, name := range d.opts.Workers {
		w := &worker{
			daemon:      d,
			log:         d.opts.Logger.With(slog.F("worker", name)),
			link:        newLink(),
			name:        name,
			provisioner: sdkproto.NewDRPCProvisionerClient(conn),
			patience:    patience,
		}
		group.Go(func() error { return w.run(accepting) })
	}
	err := group.Wait()

	end()
	_ = conn.Close()
	<-drained
	// Serve waits for its sessions, and a step that ignored its cancel has none to end.
	select {
	case serveErr := <-served:
		return errors.Join(err, serveErr)
	case <-time.After(5 * time.Second):
		return err
	}
}

// drain marks the daemon as draining, and calls cancelJobs if that takes too long.
func (d *Daemon) drain(ctx context.Context, cancelJobs func()) {
	d.draining.Store(true)
	if d.everConnected.Load() {
		d.opts.Logger.Info(ctx, "draining: running jobs finish, no new one is taken")
	}
	if d.opts.DrainTimeout <= 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(d.opts.DrainTimeout):
		d.opts.Logger.Warn(ctx, "the drain timed out; canceling the running jobs", slog.F("drain_timeout", d.opts.DrainTimeout))
		cancelJobs()
	}
}

// Ready returns why the daemon cannot take a job now, or nil.
func (d *Daemon) Ready() error {
	switch {
	case d.draining.Load():
		return errors.New("draining")
	case d.connected.Load() == 0:
		return errors.New("not connected to Coder")
	default:
		return nil
	}
}

// headroom is how much garbage may gather between collections.
const headroom = 16 << 20

// TuneCollector lets the heap grow by about the same amount at any size. Go's
// default, a doubling, collects many times in one job on an idle daemon's small
// heap, and doubles the memory of a hundred builds that only wait.
func TuneCollector() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(int(min(max(100*headroom/(samples[0].Value.Uint64()+1), 20), 300)))
	// This runs again after the next collection.
	runtime.AddCleanup(new(*int), func(struct{}) { TuneCollector() }, struct{}{})
}
