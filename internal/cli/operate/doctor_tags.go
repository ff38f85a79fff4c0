package operate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionersdk"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
	"github.com/coder-vcluster/provisionerd/internal/coder/daemon"
)

const tagsCheck = "tags"

// A route says which jobs a provisioner is given.
type route struct {
	// organization is uuid.Nil for the default one.
	organization uuid.UUID
	tags         tags
}

func routeOf(ctx context.Context, coder *daemon.Coder, key string) (route, error) {
	if key = strings.TrimSpace(key); key != "" {
		found, err := coder.API.GetProvisionerKey(ctx, key)
		if err != nil {
			// The error would quote the request's URL, which holds the key.
			return route{}, errors.New("cannot read the provisioner key's tags from Coder")
		}
		return route{found.OrganizationID, tags(found.Tags)}, nil
	}
	organization, err := coder.Organization(ctx)
	return route{organization, coder.Tags}, err
}

type tags map[string]string

// chosen leaves out the two tags that Coder adds to every job and daemon.
func (t tags) chosen() tags {
	chosen := maps.Clone(t)
	delete(chosen, provisionersdk.TagOwner)
	if chosen[provisionersdk.TagScope] != provisionersdk.ScopeUser {
		delete(chosen, provisionersdk.TagScope)
	}
	return chosen
}

// accept is Coder's rule: a daemon needs all of a job's tags, and an untagged
// job goes to untagged daemons only.
func (t tags) accept(job tags) bool {
	own, wanted := t.chosen(), job.chosen()
	if len(wanted) == 0 || own[provisionersdk.TagScope] != wanted[provisionersdk.TagScope] {
		return len(own) == 0 && len(wanted) == 0
	}
	for key, value := range wanted {
		if has, ok := own[key]; !ok || has != value {
			return false
		}
	}
	return true
}

func (t tags) String() string {
	if chosen := t.chosen(); len(chosen) > 0 {
		return codersdk.ProvisionerKeyTags(chosen).String()
	}
	return "no tags"
}

// checkTags compares the provisioner's tags with those of templates and waiting jobs.
func checkTags(ctx context.Context, api *codersdk.Client, served route) []Check {
	if api.SessionToken() == "" {
		return []Check{check(tagsCheck, Skipped, "the provisioner has %s; only a user may read the templates'", served.tags).
			mend("Set CODER_SESSION_TOKEN to a template administrator's token.")}
	}
	checks, err := compareTags(ctx, api, served)
	if err != nil {
		checks = append(checks, check(tagsCheck, Skipped, "cannot read templates and jobs: %s", client.Describe(err)).
			mend("If Coder has refused the request, log in as a template administrator. Otherwise try again."))
	}
	return checks
}

// An ownTemplate is one whose active version has a workspace_* resource.
type ownTemplate struct {
	codersdk.Template
	version codersdk.TemplateVersion
}

// orDefault returns the id of the default organization for uuid.Nil.
func orDefault(ctx context.Context, api *codersdk.Client, id uuid.UUID) (uuid.UUID, error) {
	if id != uuid.Nil {
		return id, nil
	}
	organization, err := api.OrganizationByName(ctx, codersdk.DefaultOrganization)
	return organization.ID, err
}

func ownTemplates(ctx context.Context, api *codersdk.Client, organization uuid.UUID) (own []ownTemplate, err error) {
	if organization, err = orDefault(ctx, api, organization); err != nil {
		return nil, err
	}
	templates, err := api.TemplatesByOrganization(ctx, organization)
	if err != nil {
		return nil, err
	}
	for _, template := range templates {
		version, err := api.TemplateVersion(ctx, template.ActiveVersionID)
		if err != nil {
			return nil, err
		}
		resources, err := api.TemplateVersionResources(ctx, version.ID)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(resources, func(r codersdk.WorkspaceResource) bool { return strings.HasPrefix(r.Type, "workspace_") }) {
			own = append(own, ownTemplate{template, version})
		}
	}
	return own, nil
}

func compareTags(ctx context.Context, api *codersdk.Client, served route) (checks []Check, err error) {
	if served.organization, err = orDefault(ctx, api, served.organization); err != nil {
		return nil, err
	}
	templates, err := ownTemplates(ctx, api, served.organization)
	if err != nil {
		return nil, err
	}
	var matching []string
	for _, template := range templates {
		version := template.version
		if served.tags.accept(version.Job.Tags) {
			matching = append(matching, template.Name)
			continue
		}
		// Another installation may be meant to serve it.
		status := Failed
		if others := version.MatchedProvisioners; others != nil && others.Available > 0 {
			status = Warning
		}
		checks = append(checks, mismatch(status, "template "+template.Name, version.Job.Tags, served.tags))
	}

	// A first push with the wrong tags leaves no template, only a job.
	jobs, err := api.OrganizationProvisionerJobs(ctx, served.organization, &codersdk.OrganizationProvisionerJobsOptions{
		Status: []codersdk.ProvisionerJobStatus{codersdk.ProvisionerJobPending}, Limit: 100,
	})
	if err != nil {
		return checks, err
	}
	reported := map[string]bool{}
	for _, job := range jobs {
		if wanted := tags(job.Tags); len(job.AvailableWorkers) == 0 && !served.tags.accept(wanted) && !reported[wanted.String()] {
			reported[wanted.String()] = true
			checks = append(checks, mismatch(Failed, fmt.Sprintf("pending job %s (%s)", job.ID, job.Type), wanted, served.tags))
		}
	}

	if len(matching) > 0 {
		checks = append(checks, check(tagsCheck, OK, "with %s, the provisioner serves %s", served.tags, strings.Join(matching, ", ")))
	} else if len(checks) == 0 {
		checks = append(checks, check(tagsCheck, OK, "the provisioner has %s; no template has a workspace_* resource yet", served.tags))
	}
	return checks, nil
}

func mismatch(status Status, what string, wanted, own tags) Check {
	return check(tagsCheck, status, "%s asks for %s, and the provisioner has %s", what, wanted, own).
		mend("Change the template's coder_workspace_tags and push it with --provisioner-tag=-, or give the provisioner those tags.")
}
