package coderd

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisioner"
	"github.com/coder/coder/v2/provisionerd/proto"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"
)

// constraints collects what Coder and its database would refuse.
type constraints struct {
	errs []error
	seen map[string]bool
}

func (c *constraints) require(ok bool, format string, args ...any) {
	if !ok {
		c.errs = append(c.errs, fmt.Errorf(format, args...))
	}
}

func (c *constraints) fits(column, value string, limit int) string {
	c.require(utf8.RuneCountInString(value) <= limit, "%s: pq: value too long for type character varying(%d)", column, limit)
	return value
}

func (c *constraints) unique(what string) {
	c.require(!c.seen[what], "duplicate %s", what)
	c.seen[what] = true
}

func convertResources(resources []*sdkproto.Resource) (converted []codersdk.WorkspaceResource, _ error) {
	c := &constraints{seen: map[string]bool{}}
	for i, r := range resources {
		resource := codersdk.WorkspaceResource{
			Type: c.fits("resource type", r.Type, 192), Name: c.fits("resource name", r.Name, 64), Icon: c.fits("resource icon", r.Icon, 256),
			Hide: r.Hide, DailyCost: r.DailyCost,
		}
		for _, item := range r.Metadata {
			if !item.IsNull {
				c.unique(fmt.Sprintf("metadata key %q of resource %d", item.Key, i))
				resource.Metadata = append(resource.Metadata, codersdk.WorkspaceResourceMetadata{
					Key: c.fits("metadata key", item.Key, 1024), Value: c.fits("metadata value", item.Value, 65536), Sensitive: item.Sensitive,
				})
			}
		}
		for _, agent := range r.Agents {
			resource.Agents = append(resource.Agents, convertAgent(c, agent))
		}
		converted = append(converted, resource)
	}
	return converted, errors.Join(c.errs...)
}

func convertAgent(c *constraints, a *sdkproto.Agent) codersdk.WorkspaceAgent {
	c.require(provisioner.AgentNameRegex.MatchString(a.Name), "agent name %q does not match regex", a.Name)
	c.require(a.GetToken() == "" || uuid.Validate(a.GetToken()) == nil, "invalid auth token format; must be uuid")
	c.unique("agent name " + strings.ToLower(a.Name))
	agent := codersdk.WorkspaceAgent{
		Name: c.fits("agent name", a.Name, 64), OperatingSystem: a.OperatingSystem, Architecture: a.Architecture,
		EnvironmentVariables: a.Env, Directory: a.Directory,
	}
	for _, app := range a.Apps {
		c.require(provisioner.AppSlugRegex.MatchString(app.Slug), "app slug %q does not match regex", app.Slug)
		c.unique("app slug " + app.Slug)
		agent.Apps = append(agent.Apps, codersdk.WorkspaceApp{Slug: app.Slug, DisplayName: c.fits("app name", app.DisplayName, 64), URL: app.Url})
	}
	for _, script := range a.Scripts {
		agent.Scripts = append(agent.Scripts, codersdk.WorkspaceAgentScript{
			DisplayName: script.DisplayName, Script: script.Script, RunOnStart: script.RunOnStart, RunOnStop: script.RunOnStop,
		})
	}
	return agent
}

// convertTimings drops, without a word, what has no times or an unknown stage.
func convertTimings(timings []*sdkproto.Timing) (converted []codersdk.ProvisionerTiming) {
	for _, t := range timings {
		if t.Start.IsValid() && t.End.IsValid() && slices.Contains([]string{"init", "plan", "graph", "apply"}, t.Stage) {
			converted = append(converted, codersdk.ProvisionerTiming{
				StartedAt: t.Start.AsTime(), EndedAt: t.End.AsTime(), Stage: codersdk.TimingStage(t.Stage), Source: t.Source, Action: t.Action, Resource: t.Resource,
			})
		}
	}
	return converted
}

func checkImport(imported *proto.CompletedJob_TemplateImport) error {
	if len(imported.GetPlan()) > 0 && !json.Valid(imported.GetPlan()) {
		return errors.New("insert template version terraform data: pq: invalid input syntax for type json")
	}
	return nil
}
