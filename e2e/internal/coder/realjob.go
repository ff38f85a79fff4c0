package coder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
)

// ended is a job of which nothing more can be learnt.
type ended Report

func (e ended) Report(context.Context) (Report, error) { return Report(e), nil }
func (e ended) Cancel(context.Context) error           { return errors.New("the job has ended") }

// realJob reads a job below its path in the API.
type realJob struct {
	real *Real
	path string
	// job reads the job itself, and finish what an ended one has besides its log.
	job    func(context.Context) (codersdk.ProvisionerJob, error)
	finish func(context.Context, *Report) error
	// exited, unless nil, is closed when the command that began the job has set failure.
	exited  <-chan struct{}
	failure *error
}

func (j *realJob) Report(ctx context.Context) (Report, error) {
	job, err := j.job(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Status: job.Status, Error: job.Error, Worker: job.WorkerName}
	if err := j.call(ctx, http.MethodGet, "/logs", &report.Logs); err != nil || !report.Done() {
		return report, err
	}
	if j.real.BuiltIn && report.Error != "" {
		// Coder words the error itself, and a person reads on in the log.
		for _, line := range report.Logs {
			if line.Level == codersdk.LogLevelError {
				report.Error += "\n" + line.Output
			}
		}
	}
	if j.exited != nil {
		if <-j.exited; *j.failure != nil && report.Status == codersdk.ProvisionerJobSucceeded {
			return report, fmt.Errorf("the job succeeded, but not its command: %w", *j.failure)
		}
	}
	return report, j.finish(ctx, &report)
}

func (j *realJob) Cancel(ctx context.Context) error {
	return j.call(ctx, http.MethodPatch, "/cancel", new(codersdk.Response))
}

func (j *realJob) call(ctx context.Context, method, path string, answer any) error {
	response, err := j.real.Client.Request(ctx, method, "/api/v2/"+j.path+path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return codersdk.ReadBodyAsError(response)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

func (r *Real) importJob(id uuid.UUID) *realJob {
	return &realJob{
		real: r, path: "templateversions/" + id.String(),
		job: func(ctx context.Context) (codersdk.ProvisionerJob, error) {
			version, err := r.Client.TemplateVersion(ctx, id)
			return version.Job, err
		},
		finish: func(ctx context.Context, report *Report) (err error) {
			if report.Status != codersdk.ProvisionerJobSucceeded {
				return nil
			}
			parameters, parametersErr := r.Client.TemplateVersionRichParameters(ctx, id)
			for _, parameter := range parameters {
				report.Parameters = append(report.Parameters, parameter.Name)
			}
			presets, presetsErr := r.Client.TemplateVersionPresets(ctx, id)
			for _, preset := range presets {
				report.Presets = append(report.Presets, preset.Name)
			}
			report.Resources, err = r.Client.TemplateVersionResources(ctx, id)
			return errors.Join(parametersErr, presetsErr, err)
		},
	}
}

func (r *Real) dryRunJob(version, id uuid.UUID) *realJob {
	return &realJob{
		real: r, path: fmt.Sprintf("templateversions/%s/dry-run/%s", version, id),
		job: func(ctx context.Context) (codersdk.ProvisionerJob, error) {
			return r.Client.TemplateVersionDryRun(ctx, version, id)
		},
		finish: func(ctx context.Context, report *Report) (err error) {
			report.Resources, err = r.Client.TemplateVersionDryRunResources(ctx, version, id)
			return err
		},
	}
}

func (r *Real) buildJob(id uuid.UUID) *realJob {
	return &realJob{
		real: r, path: "workspacebuilds/" + id.String(),
		job: func(ctx context.Context) (codersdk.ProvisionerJob, error) {
			build, err := r.Client.WorkspaceBuild(ctx, id)
			return build.Job, err
		},
		finish: func(ctx context.Context, report *Report) (err error) {
			build, buildErr := r.Client.WorkspaceBuild(ctx, id)
			report.Resources = build.Resources
			if build.Transition == codersdk.WorkspaceTransitionDelete {
				return buildErr
			}
			timings, timingsErr := r.Client.WorkspaceBuildTimings(ctx, id)
			report.Timings = timings.ProvisionerTimings
			report.State, err = r.Client.WorkspaceBuildState(ctx, id)
			return errors.Join(buildErr, timingsErr, err)
		},
	}
}
