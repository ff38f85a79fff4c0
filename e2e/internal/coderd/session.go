package coderd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"
)

// session is one daemon's connection.
type session struct {
	proto.DRPCProvisionerDaemonUnimplementedServer
	server *Server
	name   string
	tags   map[string]string
}

// takes says whether a job's tags are among the daemon's. An untagged job goes to an untagged daemon only.
func (d *session) takes(job *Job) bool {
	const always = 2 // scope and owner
	if len(job.tags) == always {
		return maps.Equal(job.tags, d.tags)
	}
	for key, value := range job.tags {
		if own, ok := d.tags[key]; !ok || own != value {
			return false
		}
	}
	return true
}

func (d *session) AcquireJobWithCancel(stream proto.DRPCProvisionerDaemon_AcquireJobWithCancelStream) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	go func() {
		_, _ = stream.Recv() // a CancelAcquire, or the stream's end
		cancel()
	}()
	acquired := &proto.AcquiredJob{} // the answer to a cancel
	_ = d.server.await(ctx, func() bool {
		i := slices.IndexFunc(d.server.jobs, func(j *Job) bool { return j.report.Status == codersdk.ProvisionerJobPending && d.takes(j) })
		if i >= 0 {
			job := d.server.jobs[i]
			job.report.Status, job.report.Worker, acquired = codersdk.ProvisionerJobRunning, d.name, job.acquired
		}
		return i >= 0
	})
	return errors.Join(stream.Send(acquired), stream.Close())
}

// own runs f on one of this daemon's jobs. A daemon that reconnects under its name is the same daemon.
func (d *session) own(id string, f func(*Job) error) error {
	return d.server.try(func() error {
		i := slices.IndexFunc(d.server.jobs, func(j *Job) bool { return j.acquired.JobId == id })
		if i < 0 || d.server.jobs[i].report.Worker != d.name {
			return errors.New("you don't own this job")
		}
		return f(d.server.jobs[i])
	})
}

func (d *session) UpdateJob(_ context.Context, request *proto.UpdateJobRequest) (*proto.UpdateJobResponse, error) {
	response := &proto.UpdateJobResponse{}
	return response, d.own(request.JobId, func(job *Job) error {
		response.Canceled = job.canceled
		if err := job.log(request.Logs); err != nil {
			return err
		}
		var missing []string
		for _, variable := range request.TemplateVariables {
			value := &sdkproto.VariableValue{Name: variable.Name, Value: variable.DefaultValue, Sensitive: variable.Sensitive}
			if i := slices.IndexFunc(request.UserVariableValues, func(v *sdkproto.VariableValue) bool { return v.Name == variable.Name }); i >= 0 {
				value.Value = request.UserVariableValues[i].Value
			}
			if variable.Required && value.Value == "" {
				missing = append(missing, variable.Name)
			}
			response.VariableValues = append(response.VariableValues, value)
			job.variables = append(job.variables, codersdk.TemplateVersionVariable{
				Name: value.Name, Value: value.Value, DefaultValue: variable.DefaultValue, Required: variable.Required, Sensitive: value.Sensitive,
			})
		}
		if missing != nil {
			return fmt.Errorf("required template variables need values: %s", strings.Join(missing, ", "))
		}
		return nil
	})
}

func (d *session) CommitQuota(_ context.Context, request *proto.CommitQuotaRequest) (*proto.CommitQuotaResponse, error) {
	return &proto.CommitQuotaResponse{Ok: true, CreditsConsumed: request.DailyCost, Budget: -1}, nil
}

func (d *session) FailJob(_ context.Context, failed *proto.FailedJob) (*proto.Empty, error) {
	return &proto.Empty{}, d.own(failed.JobId, func(job *Job) error {
		if job.report.Done() {
			return errors.New("job already completed")
		}
		if state := failed.GetWorkspaceBuild().GetState(); state != nil {
			job.report.State = state
		}
		job.end(failed.Error)
		return nil
	})
}

// CompleteJob stores all or nothing, so a resource beyond a limit loses the new state.
func (d *session) CompleteJob(_ context.Context, completed *proto.CompletedJob) (*proto.Empty, error) {
	return &proto.Empty{}, d.own(completed.JobId, func(job *Job) error {
		build, imported := completed.GetWorkspaceBuild(), completed.GetTemplateImport()
		resources, resourcesErr := convertResources(slices.Concat(build.GetResources(), imported.GetStartResources(), completed.GetTemplateDryRun().GetResources()))
		_, stoppedErr := convertResources(imported.GetStopResources())
		if err := errors.Join(resourcesErr, stoppedErr, checkImport(imported)); err != nil {
			return fmt.Errorf("complete job: %w", err)
		}
		report := &job.report
		report.Completed, report.Resources, report.State, report.Timings = completed, resources, build.GetState(), convertTimings(build.GetTimings())
		for _, parameter := range imported.GetRichParameters() {
			report.Parameters = append(report.Parameters, parameter.Name)
		}
		for _, preset := range imported.GetPresets() {
			report.Presets = append(report.Presets, preset.Name)
		}
		job.end("")
		job.completed()
		return nil
	})
}

// store keeps a file under its hash, which serves as its id.
func (s *Server) store(data []byte) string {
	hash := sha256.Sum256(data)
	s.files[fileID(hash[:])] = data
	return fileID(hash[:])
}

// fileID returns the id of the file with a hash, or none without one.
func fileID(hash []byte) string {
	if len(hash) == 0 {
		return ""
	}
	return uuid.NewSHA1(uuid.Nil, hash).String()
}

func (d *session) UploadFile(stream proto.DRPCProvisionerDaemon_UploadFileStream) error {
	file, err := provisionersdk.HandleReceivingDataUpload(stream)
	if err != nil {
		return err
	}
	data, err := file.Complete()
	if err != nil {
		return err
	}
	d.server.change(func() { d.server.store(data) })
	return stream.SendAndClose(&proto.Empty{})
}

func (d *session) DownloadFile(request *proto.FileRequest, stream proto.DRPCProvisionerDaemon_DownloadFileStream) error {
	d.server.mu.Lock()
	data, ok := d.server.files[request.FileId]
	d.server.mu.Unlock()
	if !ok {
		return errors.New("get file: sql: no rows in result set")
	}
	upload, chunks := sdkproto.BytesToDataUpload(request.UploadType, data)
	errs := []error{stream.Send(&sdkproto.FileUpload{Type: &sdkproto.FileUpload_DataUpload{DataUpload: upload}})}
	for _, chunk := range chunks {
		errs = append(errs, stream.Send(&sdkproto.FileUpload{Type: &sdkproto.FileUpload_ChunkPiece{ChunkPiece: chunk}}))
	}
	return errors.Join(append(errs, stream.CloseSend())...)
}
