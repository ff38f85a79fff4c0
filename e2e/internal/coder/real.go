package coder

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// Real is a real deployment. It acts through the CLI wherever that has a command, and reads through the API.
type Real struct {
	CLI    string
	Client *codersdk.Client
	// Dir takes the CLI's configuration and input files.
	Dir string
	// BuiltIn says that the server's own provisioners run provisionerd as their terraform.
	BuiltIn bool
}

// Command runs Coder's command line, and returns its output.
func (r *Real) Command(ctx context.Context, args ...string) (string, error) {
	return process.Output(ctx, "", []string{
		"CODER_URL=" + r.Client.URL.String(), "CODER_SESSION_TOKEN=" + r.Client.SessionToken(),
		"CODER_CONFIG_DIR=" + r.Dir, "CODER_USE_KEYRING=false", "CODER_NO_VERSION_WARNING=true", "CODER_DISABLE_NETWORK_TELEMETRY=true", "NO_COLOR=1",
	}, append([]string{r.CLI}, args...)...)
}

// begin runs a command that follows a job to its end, and returns as soon as find sees that job.
func (r *Real) begin(ctx context.Context, find func() *realJob, args ...string) (Job, error) {
	exited := make(chan struct{})
	var failure error
	go func() {
		defer close(exited)
		_, failure = r.Command(ctx, args...)
	}()
	for over := false; ; {
		if job := find(); job != nil {
			job.exited, job.failure = exited, &failure
			return job, nil
		}
		if over {
			return nil, errors.Join(fmt.Errorf("coder %s began no job", args[0]), failure)
		}
		select {
		case <-exited:
			over = true
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// file writes values where the CLI reads them unchanged. Its flags would split them at commas.
func (r *Real) file(values map[string]string) (string, error) {
	data, err := yaml.Marshal(values)
	path := filepath.Join(r.Dir, rand.Text()+".yaml")
	return path, errors.Join(err, os.WriteFile(path, data, 0o600))
}

func (r *Real) template(ctx context.Context, name string) (codersdk.Template, error) {
	organization, err := r.Client.OrganizationByName(ctx, codersdk.DefaultOrganization)
	if err != nil {
		return codersdk.Template{}, err
	}
	return r.Client.TemplateByName(ctx, organization.ID, name)
}

func (r *Real) Push(ctx context.Context, template, dir string, variables, tags map[string]string) (Job, error) {
	if r.BuiltIn {
		untagged := map[string]string{"provisioner_tag": "none"}
		maps.Copy(untagged, variables)
		variables, tags = untagged, nil
	}
	file, err := r.file(variables)
	if err != nil {
		return nil, err
	}
	name := strings.ToLower(rand.Text())
	args := []string{"templates", "push", template, "--yes", "--directory", dir, "--name", name, "--variables-file", file, "--ignore-lockfile"}
	for key, value := range tags {
		args = append(args, "--provisioner-tag", key+"="+value)
	}
	out, failure := r.Command(ctx, args...)
	if t, err := r.template(ctx, template); err == nil {
		if version, err := r.Client.TemplateVersionByName(ctx, t.ID, name); err == nil {
			return r.importJob(version.ID), nil
		}
	}
	// A new template's failed version belongs to nothing, so the CLI's words are all there is.
	return ended{Status: codersdk.ProvisionerJobFailed, Error: fmt.Sprint(failure), Logs: []codersdk.ProvisionerJobLog{{Output: out}}}, nil
}

func (r *Real) DryRun(ctx context.Context, template string, parameters map[string]string) (Job, error) {
	t, err := r.template(ctx, template)
	if err != nil {
		return nil, err
	}
	job, err := r.Client.CreateTemplateVersionDryRun(ctx, t.ActiveVersionID, codersdk.CreateTemplateVersionDryRunRequest{
		WorkspaceName: "dry-run", RichParameterValues: buildParameters(parameters),
	})
	return r.dryRunJob(t.ActiveVersionID, job.ID), err
}

func buildParameters(parameters map[string]string) (list []codersdk.WorkspaceBuildParameter) {
	for name, value := range parameters {
		list = append(list, codersdk.WorkspaceBuildParameter{Name: name, Value: value})
	}
	return list
}

func (r *Real) Build(ctx context.Context, b Build) (Job, error) {
	if b.Edit != nil || b.State != nil && len(b.State) == 0 {
		return nil, errors.New("a real Coder cannot send this build; the test belongs in the sandboxed package")
	}
	before, err := r.Workspace(ctx, b.Workspace)
	var answer *codersdk.Error
	isNew := errors.As(err, &answer) && answer.StatusCode() == http.StatusNotFound
	if err != nil && !isNew {
		return nil, err
	}
	file, err := r.file(b.Parameters)
	if err != nil {
		return nil, err
	}
	args := []string{string(b.Transition), b.Workspace, "--yes"}
	switch start := b.Transition == codersdk.WorkspaceTransitionStart; {
	case isNew:
		args = []string{"create", b.Workspace, "--yes", "--template", b.Template, "--rich-parameter-file", file, "--use-parameter-defaults", "--preset", "none"}
	case b.Orphan:
		args = append(args, "--orphan")
	case b.State != nil, b.Update, start && (len(b.Parameters) > 0 || before.LatestBuild.Status != codersdk.WorkspaceStatusStopped):
		// For these the CLI would stop the workspace first, keep its version, or do nothing.
		request := codersdk.CreateWorkspaceBuildRequest{Transition: b.Transition, ProvisionerState: b.State, RichParameterValues: buildParameters(b.Parameters)}
		if b.Update {
			request.TemplateVersionID = before.TemplateActiveVersionID
		}
		build, err := r.Client.CreateWorkspaceBuild(ctx, before.ID, request)
		return r.buildJob(build.ID), err
	}
	return r.begin(ctx, func() *realJob {
		now, err := r.Workspace(ctx, b.Workspace)
		if !isNew {
			now, err = r.Client.DeletedWorkspace(ctx, before.ID)
		}
		if err != nil || now.LatestBuild.ID == before.LatestBuild.ID {
			return nil
		}
		return r.buildJob(now.LatestBuild.ID)
	}, args...)
}

func (r *Real) Workspace(ctx context.Context, name string) (codersdk.Workspace, error) {
	return r.Client.WorkspaceByOwnerAndName(ctx, codersdk.Me, name, codersdk.WorkspaceOptions{})
}

func (r *Real) Rename(ctx context.Context, workspace, name string) error {
	w, err := r.Workspace(ctx, workspace)
	if err != nil {
		return err
	}
	return r.Client.UpdateWorkspace(ctx, w.ID, codersdk.UpdateWorkspaceRequest{Name: name})
}

func (r *Real) Run(ctx context.Context, workspace, script string) (string, error) {
	return r.Command(ctx, "ssh", "--disable-autostart", workspace, "--", script)
}

func (r *Real) Show(ctx context.Context, workspace string) (string, error) {
	return r.Command(ctx, "show", workspace)
}
