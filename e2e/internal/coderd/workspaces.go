package coderd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
)

type workspace struct {
	id      uuid.UUID
	name    string
	deleted bool
	// prebuilt lasts from a prebuild's first build until its claim.
	prebuilt bool
	latest   *build
}

type build struct {
	id         uuid.UUID
	number     int32
	previous   *build
	version    *version
	transition codersdk.WorkspaceTransition
	parameters []*sdkproto.RichParameterValue
	job        *Job
	// connections are those of its agents.
	connections []*connection
}

func (s *Server) named(name string) (*workspace, error) {
	for _, w := range s.workspaces {
		if !w.deleted && strings.EqualFold(w.name, name) {
			return w, nil
		}
	}
	return nil, fmt.Errorf("there is no workspace %q", name)
}

func (s *Server) Build(_ context.Context, request coder.Build) (job coder.Job, _ error) {
	err := s.try(func() error {
		b := &build{id: uuid.New(), number: 1, version: s.templates[request.Template], transition: request.Transition}
		if b.version == nil {
			return fmt.Errorf("there is no template %q", request.Template)
		}
		w, err := s.named(request.Workspace)
		if err != nil {
			if err := codersdk.NameValid(request.Workspace); err != nil {
				return err
			}
			w = &workspace{id: uuid.New(), name: request.Workspace}
			s.workspaces = append(s.workspaces, w)
		}
		sent := &proto.AcquiredJob_WorkspaceBuild{WorkspaceBuildId: b.id.String(), WorkspaceName: w.name, State: request.State}
		if last := w.latest; last != nil {
			if !last.job.report.Done() {
				return errors.New("a workspace build is already active")
			}
			b.number, b.previous, sent.PreviousParameterValues = last.number+1, last, last.parameters
			if !request.Update {
				b.version = last.version
			}
			if request.State == nil && !request.Orphan {
				sent.State = last.job.report.State
			}
		}
		b.parameters = b.version.resolve(request.Parameters, sent.PreviousParameterValues)
		sent.RichParameterValues, sent.VariableValues, sent.Metadata = b.parameters, forJobs(b.version.variables), s.metadata(w, b)
		if request.Edit != nil {
			request.Edit(sent)
		}
		stage := sent.GetMetadata().GetPrebuiltWorkspaceBuildStage()
		w.prebuilt = stage.IsPrebuild() || w.prebuilt && !stage.IsPrebuiltWorkspaceClaim()
		b.job = s.enqueue(b.version, &proto.AcquiredJob{Type: &proto.AcquiredJob_WorkspaceBuild_{WorkspaceBuild: sent}}, func() {
			w.deleted = b.transition == codersdk.WorkspaceTransitionDelete
			for old := b.previous; old != nil; old = old.previous {
				old.disconnect()
			}
		})
		b.job.report.State, w.latest, job = sent.State, b, b.job
		s.builds[b.id.String()] = b
		return nil
	})
	return job, err
}

func (s *Server) metadata(w *workspace, b *build) *sdkproto.Metadata {
	m := &sdkproto.Metadata{
		CoderUrl: s.URL, WorkspaceId: w.id.String(), WorkspaceName: w.name, WorkspaceBuildId: b.id.String(),
		WorkspaceTransition: map[codersdk.WorkspaceTransition]sdkproto.WorkspaceTransition{
			codersdk.WorkspaceTransitionStop: sdkproto.WorkspaceTransition_STOP, codersdk.WorkspaceTransitionDelete: sdkproto.WorkspaceTransition_DESTROY,
		}[b.transition],
		WorkspaceOwner: Username, WorkspaceOwnerId: s.user.String(), WorkspaceOwnerEmail: email,
		WorkspaceOwnerGroups: []string{"Everyone"}, WorkspaceOwnerLoginType: string(codersdk.LoginTypePassword),
		WorkspaceOwnerSshPublicKey: "ssh-ed25519 " + rand.Text(), WorkspaceOwnerSshPrivateKey: rand.Text(),
		TemplateId: b.version.templateID.String(), TemplateName: b.version.template,
		TemplateVersionId: b.version.id.String(), TemplateVersion: b.version.name, TemplateVersionModulesFile: b.version.modules,
	}
	if b.transition == codersdk.WorkspaceTransitionStart {
		m.WorkspaceOwnerSessionToken = rand.Text()
	}
	return m
}

func (s *Server) describe(w *workspace) codersdk.Workspace {
	b, report := w.latest, w.latest.job.report
	return codersdk.Workspace{
		ID: w.id, Name: w.name, OwnerID: s.user, OwnerName: Username, OrganizationID: s.organization,
		TemplateID: b.version.templateID, TemplateName: b.version.template, IsPrebuild: w.prebuilt,
		LatestBuild: codersdk.WorkspaceBuild{
			ID: b.id, BuildNumber: b.number, WorkspaceID: w.id, Transition: b.transition, TemplateVersionID: b.version.id, Resources: report.Resources,
			Status: codersdk.ConvertWorkspaceStatus(report.Status, b.transition), Job: codersdk.ProvisionerJob{Status: report.Status, Error: report.Error},
		},
	}
}

func (s *Server) Workspace(_ context.Context, name string) (codersdk.Workspace, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, err := s.named(name)
	if err != nil {
		return codersdk.Workspace{}, err
	}
	return s.describe(w), nil
}

func (s *Server) Rename(_ context.Context, workspace, name string) error {
	return s.try(func() error {
		w, err := s.named(workspace)
		if err == nil {
			w.name = name
		}
		return err
	})
}

func (s *Server) Show(ctx context.Context, workspace string) (string, error) {
	w, err := s.Workspace(ctx, workspace)
	var out strings.Builder
	for _, resource := range w.LatestBuild.Resources {
		fmt.Fprintf(&out, "%s.%s\n", resource.Type, resource.Name)
		for _, agent := range resource.Agents {
			fmt.Fprintf(&out, "└─ %s (%s, %s)\n", agent.Name, agent.OperatingSystem, agent.Architecture)
		}
	}
	return out.String(), err
}
