package coderd

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/coder/coder/v2/codersdk"
)

// routeBuildInputs adds the routes from which an administrator learns what builds are sent.
func (s *Server) routeBuildInputs() {
	s.route(http.MethodGet, "templates", s.listTemplates)
	s.route(http.MethodGet, "workspaces", s.listWorkspaces)
	s.route(http.MethodPost, "authcheck", func(r *http.Request) (int, any) {
		var request codersdk.AuthorizationRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			return http.StatusBadRequest, codersdk.Response{Message: "Request body must be valid JSON."}
		}
		allowed := codersdk.AuthorizationResponse{}
		for name := range request.Checks {
			allowed[name] = s.signedIn(r)
		}
		return http.StatusOK, allowed
	})

	ofBuild := func(answer func(*build) any) func(*http.Request) (int, any) {
		return func(r *http.Request) (int, any) {
			if b := s.builds[r.PathValue("id")]; b != nil {
				return http.StatusOK, answer(b)
			}
			return http.StatusNotFound, codersdk.Response{Message: notFound}
		}
	}
	s.get("workspacebuilds/{id}/state", ofBuild(func(b *build) any { return b.job.report.State }))
	s.get("workspacebuilds/{id}/parameters", ofBuild(func(b *build) any {
		parameters := []codersdk.WorkspaceBuildParameter{}
		for _, parameter := range b.parameters {
			parameters = append(parameters, codersdk.WorkspaceBuildParameter{Name: parameter.Name, Value: parameter.Value})
		}
		return parameters
	}))

	s.get("organizations/{organization}/members/{user}", func(r *http.Request) (int, any) {
		if !s.isOrganization(r) || r.PathValue("user") != s.user.String() {
			return http.StatusNotFound, codersdk.Response{Message: notFound}
		}
		return http.StatusOK, codersdk.OrganizationMemberWithUserData{
			Username: Username, Email: email, LoginType: codersdk.LoginTypePassword, GlobalRoles: []codersdk.SlimRole{{Name: codersdk.RoleOwner}},
			OrganizationMember: codersdk.OrganizationMember{UserID: s.user, OrganizationID: s.organization},
		}
	})
	if s.options.Edition == Premium {
		s.get("groups", func(*http.Request) (int, any) {
			return http.StatusOK, []codersdk.Group{{ID: s.organization, OrganizationID: s.organization, Name: "Everyone"}}
		})
	}
}

// search returns the value of one term of a request's query, such as template:"dev".
func search(r *http.Request, key string) string {
	for _, term := range strings.Fields(r.FormValue("q")) {
		if value, ok := strings.CutPrefix(term, key+":"); ok {
			return strings.Trim(value, `"`)
		}
	}
	return ""
}

func matches(wanted, name string) bool { return wanted == "" || strings.EqualFold(wanted, name) }

// listTemplates knows no deprecated template. Every user may read the others.
func (s *Server) listTemplates(r *http.Request) (int, any) {
	templates := []codersdk.Template{}
	for name, v := range s.templates {
		if matches(search(r, "exact_name"), name) && search(r, "deprecated") != "true" {
			templates = append(templates, codersdk.Template{ID: v.templateID, Name: name, ActiveVersionID: v.id, OrganizationID: s.organization, OrganizationName: "coder"})
		}
	}
	return http.StatusOK, templates
}

// listWorkspaces leaves out, without a word, what the user may not read. The running workspaces come first.
func (s *Server) listWorkspaces(r *http.Request) (int, any) {
	listed := []codersdk.Workspace{}
	for _, w := range s.workspaces {
		if s.signedIn(r) && !w.deleted && matches(search(r, "template"), w.latest.version.template) && matches(search(r, "organization"), s.organization.String()) {
			listed = append(listed, s.describe(w))
		}
	}
	rank := func(w codersdk.Workspace) int {
		if w.LatestBuild.Status == codersdk.WorkspaceStatusRunning {
			return 0
		}
		return 1
	}
	slices.SortFunc(listed, func(a, b codersdk.Workspace) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)))
	})
	offset, _ := strconv.Atoi(r.FormValue("offset"))
	page := listed[min(offset, len(listed)):]
	if limit, _ := strconv.Atoi(r.FormValue("limit")); limit > 0 {
		page = page[:min(limit, len(page))]
	}
	return http.StatusOK, codersdk.WorkspacesResponse{Workspaces: page, Count: len(listed)}
}
