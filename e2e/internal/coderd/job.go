package coderd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
)

const (
	maxLogLine = 1024
	maxLog     = 1 << 20
)

// Job is a provisioner job. The server's lock guards it.
type Job struct {
	server   *Server
	acquired *proto.AcquiredJob
	tags     map[string]string
	// completed runs once the daemon's answer is in the report.
	completed func()

	report    coder.Report
	variables []codersdk.TemplateVersionVariable
	canceled  bool
	logSize   int
}

func (s *Server) enqueue(v *version, acquired *proto.AcquiredJob, completed func()) *Job {
	acquired.JobId, acquired.CreatedAt, acquired.UserName = uuid.NewString(), time.Now().UnixMilli(), Username
	acquired.Provisioner, acquired.TemplateSourceArchive = string(codersdk.ProvisionerTypeTerraform), v.archive
	job := &Job{server: s, acquired: acquired, tags: v.tags, completed: completed, report: coder.Report{Status: codersdk.ProvisionerJobPending, Queued: time.Now()}}
	s.jobs = append(s.jobs, job)
	return job
}

func (j *Job) Report(context.Context) (coder.Report, error) {
	j.server.mu.Lock()
	defer j.server.mu.Unlock()
	return j.report, nil
}

func (j *Job) Cancel(context.Context) error {
	return j.server.try(func() error {
		if j.report.Done() || j.canceled {
			return errors.New("the job has already ended or been canceled")
		}
		j.canceled = true
		if j.report.Status == codersdk.ProvisionerJobPending {
			j.end("")
		} else {
			j.report.Status = codersdk.ProvisionerJobCanceling
		}
		return nil
	})
}

// Reap does at once what Coder does five minutes after a job's last heartbeat.
// The daemon is not told, and the state stays that of the build before.
func (j *Job) Reap() {
	j.server.change(func() {
		if !j.report.Done() {
			j.end("Coder: Build has been detected as hung for 5 minutes and has been terminated by the reaper.")
		}
	})
}

// end counts a canceled job that gives an error as failed, as Coder does.
func (j *Job) end(failure string) {
	j.report.Ended = time.Now()
	switch j.report.Error = failure; {
	case failure != "":
		j.report.Status = codersdk.ProvisionerJobFailed
	case j.canceled:
		j.report.Status = codersdk.ProvisionerJobCanceled
	default:
		j.report.Status = codersdk.ProvisionerJobSucceeded
	}
}

func (j *Job) log(lines []*proto.Log) error {
	for _, line := range lines {
		if strings.ContainsRune(line.Output, 0) {
			return errors.New(`insert job logs: pq: invalid byte sequence for encoding "UTF8": 0x00`)
		}
		if j.logSize += len(line.Output); j.logSize > maxLog {
			break
		}
		j.report.Logs = append(j.report.Logs, codersdk.ProvisionerJobLog{
			CreatedAt: time.UnixMilli(line.CreatedAt), Source: codersdk.LogSource(strings.ToLower(line.Source.String())),
			Level: codersdk.LogLevel(strings.ToLower(line.Level.String())), Stage: line.Stage, Output: fmt.Sprintf("%.*s", maxLogLine, line.Output),
		})
	}
	return nil
}
