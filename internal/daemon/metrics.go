package daemon

import (
	"fmt"
	"net/http"

	"github.com/coder/coder/v2/provisionerd"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// registerMetrics returns the source of Coder's standard metrics for each job.
func (d *Daemon) registerMetrics(registry prometheus.Registerer) func() provisionerd.Metrics {
	if registry == nil {
		// They gain series with every workspace, so nothing is kept that nobody reads.
		return func() provisionerd.Metrics { return provisionerd.NewMetrics(nil) }
	}
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "provisionerd_workers_connected",
		Help: "The number of workers that have a connection to Coder.",
	}, func() float64 { return float64(d.connected.Load()) })
	metrics := provisionerd.NewMetrics(registry)
	metrics.Runner.NumDaemons.Set(float64(len(d.opts.Workers)))
	return func() provisionerd.Metrics { return metrics }
}

// Handler serves /healthz, /readyz and /metrics.
func (d *Daemon) Handler(metrics prometheus.Gatherer) http.Handler {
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
