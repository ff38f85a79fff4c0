// Package coder says what the scenarios need of a Coder deployment,
// and gets it from a real one through its CLI and API.
package coder

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"
)

// Deployment is a real Coder or the stand-in, as one logged-in administrator sees it.
type Deployment interface {
	// Push imports a folder as a template's new version, which becomes the active one if it succeeds.
	Push(ctx context.Context, template, dir string, variables, tags map[string]string) (Job, error)
	// DryRun plans a workspace of the active version.
	DryRun(ctx context.Context, template string, parameters map[string]string) (Job, error)
	// Build begins a build. The first one creates the workspace.
	Build(ctx context.Context, build Build) (Job, error)
	Workspace(ctx context.Context, name string) (codersdk.Workspace, error)
	Rename(ctx context.Context, workspace, name string) error
	// Run waits for the workspace's agent, and returns the standard output of a shell script.
	Run(ctx context.Context, workspace, script string) (string, error)
	// Show is what `coder show` prints.
	Show(ctx context.Context, workspace string) (string, error)
}

// Build asks for a build.
type Build struct {
	Template, Workspace string
	Transition          codersdk.WorkspaceTransition
	// Parameters are laid over the last build's, and those over the defaults.
	Parameters map[string]string
	// Update takes the template's active version in place of the last build's.
	Update bool
	Orphan bool
	// State, unless nil, replaces the last build's. Only the stand-in can make it empty.
	State []byte
	// Edit changes what the daemon is sent. Only the stand-in can.
	Edit func(*proto.AcquiredJob_WorkspaceBuild)
}

// Job is an import, a dry run or a build.
type Job interface {
	Report(ctx context.Context) (Report, error)
	Cancel(ctx context.Context) error
}

// Report is what Coder knows of a job so far.
type Report struct {
	Status codersdk.ProvisionerJobStatus
	Error  string
	// Worker is the name of the daemon that took the job.
	Worker string
	// Queued and Ended are set in the sandbox alone.
	Queued, Ended time.Time
	Logs          []codersdk.ProvisionerJobLog
	Resources     []codersdk.WorkspaceResource
	// Timings and State are a build's.
	Timings []codersdk.ProvisionerTiming
	State   []byte
	// Parameters and Presets hold the names of an import's.
	Parameters, Presets []string
	// Completed is the daemon's whole answer. Only the stand-in has it.
	Completed *proto.CompletedJob
}

// Done says whether the job has ended.
func (r Report) Done() bool { return !r.Status.Active() }

// Log returns the log's lines, without the empty ones that begin a stage.
func (r Report) Log() string {
	var log strings.Builder
	for _, line := range r.Logs {
		if line.Output != "" {
			fmt.Fprintln(&log, line.Output)
		}
	}
	return log.String()
}

// Resource returns the first resource of a type, or the zero value.
func (r Report) Resource(kind string) codersdk.WorkspaceResource {
	for _, resource := range r.Resources {
		if resource.Type == kind {
			return resource
		}
	}
	return codersdk.WorkspaceResource{}
}

// Metadata returns an item of the first resource of a type, or the zero value.
func (r Report) Metadata(kind, key string) codersdk.WorkspaceResourceMetadata {
	for _, item := range r.Resource(kind).Metadata {
		if item.Key == key {
			return item
		}
	}
	return codersdk.WorkspaceResourceMetadata{}
}

// Kubeconfig returns the published kubeconfig, if there is one.
func (r Report) Kubeconfig() string { return r.Metadata("workspace_cluster", "kubeconfig").Value }

// Told returns all that the job told its user. Under Coder's built-in
// provisioner, the reason for a failure is in the log alone, wrapped into lines.
func (r Report) Told() string {
	var reason []string
	for _, line := range r.Logs {
		if line.Level == codersdk.LogLevelError {
			reason = append(reason, line.Output)
		}
	}
	return r.Log() + r.Error + "\n" + strings.Join(reason, " ")
}
