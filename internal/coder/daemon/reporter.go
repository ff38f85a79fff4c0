package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/codersdk/drpcsdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	protobuf "google.golang.org/protobuf/proto"
)

// maxBacklog is how many log lines wait out an outage. Coder keeps 1 MiB of a
// job's log, in lines of up to 1 KiB.
const maxBacklog = 1024

// A reporter is one job's line to Coder. It hides outages from the runner, which
// would fail the job at the first missed heartbeat.
//
// The runner calls UpdateJob, CompleteJob and FailJob under one lock.
type reporter struct {
	link   *link
	log    slog.Logger
	jobID  string
	cancel func()

	backlog   []*proto.Log
	lastHeard time.Time
	// built is a finished build whose completion Coder has not accepted.
	built     *proto.CompletedJob_WorkspaceBuild
	succeeded bool
}

func (r *reporter) UpdateJob(ctx context.Context, update *proto.UpdateJobRequest) (*proto.UpdateJobResponse, error) {
	if !isProgress(update) {
		// The import needs the answer: it holds the variables' values.
		var response *proto.UpdateJobResponse
		err := r.link.persist(ctx, func(ctx context.Context, c connection) (err error) {
			response, err = r.update(ctx, c, update)
			return err
		})
		return response, err
	}

	r.backlog = append(r.backlog, update.GetLogs()...)
	err := r.link.once(func(c connection) error { return r.flush(ctx, c) })
	switch {
	case err == nil:
	case errors.Is(err, errLost):
		r.backlog = slices.Delete(r.backlog, 0, max(0, len(r.backlog)-maxBacklog))
	default:
		// Sent again, lines that Coder rejects would hold up all later ones.
		r.log.Warn(ctx, "Coder rejected an update of the job", slog.F("error", err.Error()), slog.F("dropped_lines", len(r.backlog)))
		r.backlog = nil
	}
	if refusal := (*RefusedError)(nil); errors.As(err, &refusal) || time.Since(r.lastHeard) > reapedAfter {
		// The job is no longer ours, and a newer build may have begun.
		r.cancel()
	}
	return &proto.UpdateJobResponse{}, nil
}

// isProgress tells whether an update is a heartbeat or log lines, and no more.
func isProgress(update *proto.UpdateJobRequest) bool {
	return len(update.GetTemplateVariables())+len(update.GetUserVariableValues())+len(update.GetReadme())+len(update.GetWorkspaceTags()) == 0
}

// flush sends the backlog; with none, that is a heartbeat.
func (r *reporter) flush(ctx context.Context, c connection) error {
	_, err := r.update(ctx, c, &proto.UpdateJobRequest{JobId: r.jobID, Logs: r.backlog})
	if err == nil {
		r.backlog = nil
	}
	return err
}

func (r *reporter) update(ctx context.Context, c connection, update *proto.UpdateJobRequest) (*proto.UpdateJobResponse, error) {
	response, err := c.UpdateJob(ctx, update)
	if err != nil {
		return nil, err
	}
	r.lastHeard = time.Now()
	// The runner heeds only the answers to heartbeats, and sends none while logs flow.
	if response.GetCanceled() {
		r.cancel()
	}
	return response, nil
}

func (r *reporter) CompleteJob(ctx context.Context, job *proto.CompletedJob) error {
	r.built = job.GetWorkspaceBuild()
	if err := r.detachModules(ctx, job); err != nil {
		return err
	}
	if size := protobuf.Size(job); size > drpcsdk.MaxMessageSize {
		return fmt.Errorf("the job's result has %d bytes, and Coder accepts %d: shorten the template's scripts and metadata", size, drpcsdk.MaxMessageSize)
	}
	err := r.finish(ctx, func(ctx context.Context, c connection) error {
		_, err := c.CompleteJob(ctx, job)
		return err
	})
	r.succeeded = err == nil
	return err
}

func (r *reporter) FailJob(ctx context.Context, job *proto.FailedJob) error {
	if r.built != nil {
		// The runner reports a rejected completion without the state, and a delete
		// with no state leaves the cluster behind.
		job.Type = &proto.FailedJob_WorkspaceBuild_{WorkspaceBuild: &proto.FailedJob_WorkspaceBuild{State: r.built.GetState()}}
	}
	err := r.finish(ctx, func(ctx context.Context, c connection) error {
		_, err := c.FailJob(ctx, job)
		return err
	})
	if err != nil {
		r.log.Error(ctx, "cannot tell Coder that the job failed", slog.F("error", err.Error()))
	}
	return err
}

// finish delivers the rest of the log, then the job's last message.
func (r *reporter) finish(ctx context.Context, send func(context.Context, connection) error) error {
	ctx, cancel := context.WithDeadline(ctx, r.lastHeard.Add(reapedAfter+cancelTimeout))
	defer cancel()
	return r.link.persist(ctx, func(ctx context.Context, c connection) error {
		if len(r.backlog) > 0 {
			if err := classify(c, r.flush(ctx, c)); errors.Is(err, errLost) {
				return err
			}
		}
		return send(ctx, c)
	})
}

func (r *reporter) CommitQuota(ctx context.Context, request *proto.CommitQuotaRequest) (response *proto.CommitQuotaResponse, err error) {
	err = r.link.persist(ctx, func(ctx context.Context, c connection) (err error) {
		response, err = c.CommitQuota(ctx, request)
		return err
	})
	return response, err
}
