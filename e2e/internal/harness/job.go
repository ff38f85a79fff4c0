package harness

import (
	"context"
	"fmt"
	"strings"

	"github.com/coder/coder/v2/codersdk"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
)

// Job is an import, a dry run or a build that has begun.
type Job struct {
	// Job is a *coderd.Job in the sandbox.
	coder.Job
}

// Await waits until the job's report meets a condition, and fails if the job ends without that.
func (j *Job) Await(t T, what string, met func(coder.Report) bool) coder.Report {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	report, err := j.await(ctx, met)
	if err != nil {
		t.Fatalf("awaiting %s: %v", what, err)
	}
	return report
}

func (j *Job) await(ctx context.Context, met func(coder.Report) bool) (report coder.Report, err error) {
	var ok bool
	timeout := poll(ctx, func(ctx context.Context) error {
		if report, err = j.Report(ctx); err != nil {
			return nil //nolint:nilerr // It ends the polling, and is returned below.
		}
		if ok = met(report); ok || report.Done() {
			return nil
		}
		return fmt.Errorf("the job is %s", report.Status)
	})
	if ok || err != nil {
		return report, err
	}
	if timeout != nil {
		return report, fmt.Errorf("%w; its log:\n%s", timeout, report.Log())
	}
	return report, fmt.Errorf("the job %s: %s\nits log:\n%s", report.Status, report.Error, report.Log())
}

// AwaitLog waits until the log holds a text.
func (j *Job) AwaitLog(t T, text string) coder.Report {
	t.Helper()
	return j.Await(t, fmt.Sprintf("%q in the log", text), func(r coder.Report) bool { return strings.Contains(r.Log(), text) })
}

// Wait waits for the job's end, whatever that is.
func (j *Job) Wait(t T) coder.Report {
	t.Helper()
	return j.Await(t, "the job's end", coder.Report.Done)
}

func succeeded(r coder.Report) bool { return r.Status == codersdk.ProvisionerJobSucceeded }

// Succeed waits for the job's success.
func (j *Job) Succeed(t T) coder.Report {
	t.Helper()
	return j.Await(t, "success", succeeded)
}

// Fail waits for the job's failure.
func (j *Job) Fail(t T) coder.Report {
	t.Helper()
	return j.Await(t, "failure", func(r coder.Report) bool { return r.Status == codersdk.ProvisionerJobFailed })
}

// Cancel asks Coder to cancel the job, and waits for its end.
func (j *Job) Cancel(t T) coder.Report {
	t.Helper()
	must(t, j.Job.Cancel(t.Context()))
	return j.Wait(t)
}
