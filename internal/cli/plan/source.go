package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/internal/coder/daemon"
	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
)

// newVersion stands in for the name that a push would give the template's version.
const newVersion = "plan"

// source reads from Coder what it would send with the builds of one template.
type source struct {
	api       *codersdk.Client
	accessURL string
	template  codersdk.Template
	// variables are those of the active version.
	variables []codersdk.TemplateVersionVariable
	// groups holds the names of each user's groups.
	groups map[uuid.UUID][]string
	owners owners
}

func openTemplate(ctx context.Context, api *codersdk.Client, req Request) (*source, error) {
	info, err := daemon.Identify(ctx, api)
	if err != nil {
		return nil, err
	}
	s := &source{api: api, accessURL: cmp.Or(info.DashboardURL, api.URL.String())}
	if s.template, err = findTemplate(ctx, api, req.Template, req.Organization); err != nil {
		return nil, err
	}
	if err := s.checkRights(ctx); err != nil {
		return nil, err
	}
	if s.variables, err = ask(ctx, "the template's variables", s.template.ActiveVersionID, api.TemplateVersionVariables); err != nil {
		return nil, err
	}
	return s, s.readGroups(ctx)
}

func findTemplate(ctx context.Context, api *codersdk.Client, name, organization string) (codersdk.Template, error) {
	var found []codersdk.Template
	// Coder lists either kind alone, and a deprecated template still has its workspaces.
	for _, kind := range []string{"deprecated:false", "deprecated:true"} {
		more, err := ask(ctx, "the templates", codersdk.TemplateFilter{ExactName: name, SearchQuery: kind}, api.Templates)
		if err != nil {
			return codersdk.Template{}, err
		}
		found = append(found, more...)
	}
	found = slices.DeleteFunc(found, func(t codersdk.Template) bool {
		return organization != "" && !strings.EqualFold(t.OrganizationName, organization) && t.OrganizationID.String() != organization
	})
	var organizations []string
	for _, template := range found {
		organizations = append(organizations, template.OrganizationName)
	}
	switch {
	case len(found) == 0 && organization != "":
		return codersdk.Template{}, fmt.Errorf("the organization %q has no template %q that you may read", organization, name)
	case len(found) == 0:
		return codersdk.Template{}, fmt.Errorf("there is no template %q that you may read: see `coder templates list`", name)
	case len(found) > 1:
		return codersdk.Template{}, fmt.Errorf("the organizations %s each have a template %q: choose one with --org", strings.Join(organizations, ", "), name)
	}
	return found[0], nil
}

// checkRights refuses a login from which Coder would hide workspaces without a word, so that the plan would pass for having seen none.
func (s *source) checkRights(ctx context.Context) error {
	organization := s.template.OrganizationID.String()
	checks := map[string]codersdk.AuthorizationCheck{
		"read every workspace": {Action: codersdk.ActionRead, Object: codersdk.AuthorizationObject{ResourceType: codersdk.ResourceWorkspace, OrganizationID: organization}},
		"change the template":  {Action: codersdk.ActionUpdate, Object: codersdk.AuthorizationObject{ResourceType: codersdk.ResourceTemplate, ResourceID: s.template.ID.String()}},
	}
	allowed, err := ask(ctx, "your permissions", codersdk.AuthorizationRequest{Checks: checks}, s.api.AuthCheck)
	if err != nil {
		return err
	}
	for _, right := range slices.Sorted(maps.Keys(checks)) {
		if !allowed[right] {
			return fmt.Errorf("your Coder login may not %s, and so cannot read the workspaces' state: log in as an owner or a template administrator", right)
		}
	}
	return nil
}

// update returns what Coder would send with the start of `coder update`.
func (s *source) update(ctx context.Context, w workspace) (update engine.Update, err error) {
	if update.State, err = ask(ctx, "the workspace's state", w.lastBuild, s.api.WorkspaceBuildState); err != nil {
		return update, err
	}
	if update.Parameters, err = ask(ctx, "the workspace's parameters", w.lastBuild, s.api.WorkspaceBuildParameters); err != nil {
		return update, err
	}
	owner, err := s.owner(ctx, w.ownerID)
	if err != nil {
		return update, err
	}
	update.StopsFirst = w.started
	update.Metadata = &proto.Metadata{
		CoderUrl: s.accessURL, WorkspaceTransition: proto.WorkspaceTransition_START,
		WorkspaceId: w.id.String(), WorkspaceName: w.name, TaskId: w.task.String(),
		TemplateId: s.template.ID.String(), TemplateName: s.template.Name, TemplateVersion: newVersion,

		WorkspaceOwnerId: w.ownerID.String(), WorkspaceOwner: w.owner, WorkspaceOwnerName: owner.fullName, WorkspaceOwnerEmail: owner.email,
		WorkspaceOwnerLoginType: string(owner.loginType), WorkspaceOwnerRbacRoles: owner.roles,
		WorkspaceOwnerGroups: append([]string{engine.EveryoneGroup}, s.groups[w.ownerID]...),
	}
	return update, nil
}
