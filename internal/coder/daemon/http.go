package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"cdr.dev/slog/v3"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Listen serves health and metrics at an address until stop is called: also
// during a drain, when a failed liveness probe would end the running builds.
func (d *Daemon) Listen(ctx context.Context, address string, metrics prometheus.Gatherer) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve health and metrics (choose another --prometheus-address): %w", err)
	}
	d.opts.Logger.Info(ctx, "serving health and metrics", slog.F("address", listener.Addr().String()))
	server := &http.Server{Handler: d.handler(metrics), ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.opts.Logger.Error(ctx, "stopped serving health and metrics", slog.Error(err))
		}
	}()
	return func() { _ = server.Close() }, nil
}

func (d *Daemon) handler(metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	// Liveness ignores Coder and Kubernetes: a restart would mend neither, and end builds.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := d.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
