package daemon

import (
	"context"
	"strings"
	"time"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionerd/runner"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const (
	// heartbeat bounds how late a cancel is seen: the runner may skip one beat,
	// so by twice this.
	heartbeat   = 750 * time.Millisecond
	logDebounce = 50 * time.Millisecond
	// cancelTimeout is how long a canceled job may take to end by itself.
	cancelTimeout = time.Minute
	// reapedAfter is the silence after which Coder gives a job up.
	reapedAfter = 5 * time.Minute
)

// runJob runs a job to its end and reports it.
func (w *worker) runJob(ctx context.Context, job *proto.AcquiredJob) {
	fields := []slog.Field{slog.F("job_id", job.GetJobId()), slog.F("job_type", jobType(job))}
	attributes := []attribute.KeyValue{attribute.String("job_id", job.GetJobId()), attribute.String("job_type", jobType(job))}
	if id := job.GetWorkspaceBuild().GetMetadata().GetWorkspaceId(); id != "" {
		fields = append(fields, slog.F("workspace_id", id))
		attributes = append(attributes, attribute.String("workspace_id", id))
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(job.GetTraceMetadata()))
	ctx, span := w.daemon.tracer.Start(ctx, "provisionerd.job", trace.WithAttributes(attributes...))
	defer span.End()

	log := w.log.With(fields...)
	log.Info(ctx, "job started")
	began := time.Now()

	canceled, cancel := context.WithCancel(w.patience)
	defer cancel()
	report := &reporter{link: w.link, log: log, jobID: job.GetJobId(), cancel: cancel, lastHeard: began}
	run := runner.New(ctx, job, runner.Options{
		Updater:        report,
		QuotaCommitter: report,
		FileDownloader: report,
		Provisioner:    w.provisioner,
		// At debug level the runner prints the values of parameters and variables.
		Logger:              w.log.Named("runner").Leveled(slog.LevelInfo),
		UpdateInterval:      heartbeat,
		LogDebounceInterval: logDebounce,
		ForceCancelInterval: cancelTimeout,
		Tracer:              w.daemon.tracer,
		Metrics:             w.daemon.metrics.Runner,
	})
	defer context.AfterFunc(canceled, func() { cancelRun(ctx, run) })()
	run.Run()
	log.Info(ctx, "job ended", slog.F("succeeded", report.succeeded), slog.F("duration", time.Since(began)))
}

// cancelRun cancels a job, and fails it if it does not end.
func cancelRun(ctx context.Context, run *runner.Runner) {
	run.Cancel()
	select {
	case <-run.Done():
	case <-time.After(cancelTimeout):
		// The reporter logs a failure that it cannot deliver.
		_ = run.Fail(ctx, &proto.FailedJob{Error: "The job did not end within " + cancelTimeout.String() + " of being canceled."})
	}
}

func jobType(job *proto.AcquiredJob) string {
	switch {
	case job.GetTemplateImport() != nil:
		return "import"
	case job.GetTemplateDryRun() != nil:
		return "dry_run"
	case job.GetWorkspaceBuild() != nil:
		return strings.ToLower(job.GetWorkspaceBuild().GetMetadata().GetWorkspaceTransition().String())
	default:
		return "unknown"
	}
}
