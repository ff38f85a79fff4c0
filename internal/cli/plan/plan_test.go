package plan

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
)

// fakeCoder has the template "dev", and one owner, who is in the group "ops".
type fakeCoder struct {
	mu         sync.Mutex
	templates  []codersdk.Template
	workspaces []codersdk.Workspace
	// intercept may answer a request with a status of its own, and returns 0 to leave it be.
	intercept func(*http.Request) int
	owner     uuid.UUID
}

func newFakeCoder(workspaces int) *fakeCoder {
	c := &fakeCoder{owner: uuid.New(), templates: []codersdk.Template{{Name: "dev", OrganizationID: uuid.New(), OrganizationName: "one"}}}
	for i := range workspaces {
		c.workspaces = append(c.workspaces, codersdk.Workspace{
			ID: uuid.New(), Name: fmt.Sprintf("w%03d", i), OwnerID: c.owner, OwnerName: "ada", LatestBuild: codersdk.WorkspaceBuild{ID: uuid.New()},
		})
	}
	return c
}

func (c *fakeCoder) answer(r *http.Request) any {
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/buildinfo"):
		return codersdk.BuildInfoResponse{Version: "v2.34.0"}
	case strings.HasSuffix(path, "/templates"):
		deprecated := strings.Contains(r.FormValue("q"), "deprecated:true")
		return slices.DeleteFunc(slices.Clone(c.templates), func(t codersdk.Template) bool { return t.Deprecated != deprecated })
	case strings.HasSuffix(path, "/authcheck"):
		return codersdk.AuthorizationResponse{"read every workspace": true, "change the template": true}
	case strings.HasSuffix(path, "/groups"):
		return []codersdk.Group{{ID: uuid.New(), Name: "ops", Members: []codersdk.ReducedUser{{MinimalUser: codersdk.MinimalUser{ID: c.owner}}}}}
	case strings.Contains(path, "/members/"):
		return codersdk.OrganizationMemberWithUserData{Email: "member@example.com", GlobalRoles: []codersdk.SlimRole{{Name: "auditor"}}}
	case strings.Contains(path, "/users/"):
		return codersdk.User{ReducedUser: codersdk.ReducedUser{Email: "user@example.com"}}
	case strings.HasSuffix(path, "/workspaces"):
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		total := len(c.workspaces)
		return codersdk.WorkspacesResponse{Workspaces: c.workspaces[min(offset, total):min(offset+limit, total)], Count: total}
	}
	return nil
}

// run plans for a template that has no cluster.
func (c *fakeCoder) run(t *testing.T, main, organization string) ([]Result, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.intercept != nil {
			if status := c.intercept(r); status != 0 {
				w.WriteHeader(status)
				return
			}
		}
		w.Header().Set("Content-Type", "application/json")
		if !strings.HasSuffix(r.URL.Path, "/state") {
			assert.NoError(t, json.NewEncoder(w).Encode(c.answer(r)))
		}
	}))
	defer server.Close()
	api, err := client.Login{URL: server.URL, Token: "token"}.Session("")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(main), 0o600))
	return Run(t.Context(), api, Request{Dir: dir, Template: "dev", Organization: organization, Settings: engine.DefaultSettings(), Progress: func(string) {}})
}

const ownerBlock = `data "coder_workspace_owner" "me" {}`

func TestEveryWorkspaceIsPlannedOnce(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(all []codersdk.Workspace) []codersdk.Workspace{
		"nothing happens":          func(all []codersdk.Workspace) []codersdk.Workspace { return all },
		"the first one is stopped": func(all []codersdk.Workspace) []codersdk.Workspace { return append(all[1:], all[0]) },
		"the first one is deleted": func(all []codersdk.Workspace) []codersdk.Workspace { return all[1:] },
	} {
		c, pages := newFakeCoder(pageSize+2), 0
		c.intercept = func(r *http.Request) int {
			if strings.HasSuffix(r.URL.Path, "/workspaces") {
				if pages++; pages == 2 {
					c.workspaces = meanwhile(c.workspaces)
				}
			}
			return 0
		}
		results, err := c.run(t, ownerBlock, "")
		require.NoError(t, err, name)
		var want, got []string
		for _, w := range c.workspaces {
			want = append(want, w.Name+" ok")
		}
		for _, result := range results {
			got = append(got, result.Name+" "+string(result.Verdict))
		}
		require.Equal(t, slices.Sorted(slices.Values(want)), got, name)
	}
}

func TestOneWorkspaceThatCannotBeReadStopsNoOther(t *testing.T) {
	t.Parallel()
	c, limited := newFakeCoder(4), false
	c.workspaces[3].IsPrebuild = true
	c.intercept = func(r *http.Request) int {
		switch {
		case strings.Contains(r.URL.Path, c.workspaces[2].LatestBuild.ID.String()):
			return http.StatusInternalServerError
		case strings.Contains(r.URL.Path, c.workspaces[1].LatestBuild.ID.String()) && !limited:
			limited = true
			return http.StatusTooManyRequests
		}
		return 0
	}
	results, err := c.run(t, ownerBlock, "")
	require.NoError(t, err)
	var got []string
	for _, result := range results {
		got = append(got, fmt.Sprintf("%s %s %s", result.Name, result.Verdict, result.Reason))
	}
	require.Equal(t, []string{"w002 unreadable cannot read the workspace's state from Coder: 500 Internal Server Error", "w000 ok ", "w001 ok "}, got)
}

func TestATemplateSeesTheOwnerThatABuildWould(t *testing.T) {
	t.Parallel()
	const main = ownerBlock + `
locals { me = data.coder_workspace_owner.me }
resource "terraform_data" "tell" {
  lifecycle {
    precondition {
      condition     = local.me.name != "ada"
      error_message = "<${local.me.email} ${join(",", local.me.groups)} ${join(",", local.me.rbac_roles[*].name)}>"
    }
  }
}`
	for absent, want := range map[string]string{
		"/nothing":  "<member@example.com Everyone,ops auditor,member,organization-member>",
		"/groups":   "<member@example.com Everyone auditor,member,organization-member>",
		"/members/": "<user@example.com Everyone,ops member>",
	} {
		c := newFakeCoder(1)
		c.intercept = func(r *http.Request) int {
			if strings.Contains(r.URL.Path, absent) {
				return http.StatusNotFound
			}
			return 0
		}
		results, err := c.run(t, main, "")
		require.NoError(t, err)
		require.Contains(t, results[0].Reason, want)
	}
}

func TestWhatConcernsAllWorkspacesEndsThePlan(t *testing.T) {
	t.Parallel()
	c := newFakeCoder(1)
	c.templates = append(c.templates, codersdk.Template{Name: "dev", OrganizationName: "two", Deprecated: true})
	_, err := c.run(t, ownerBlock, "")
	require.ErrorContains(t, err, "the organizations one, two each have a template")
	_, err = c.run(t, ownerBlock, "three")
	require.ErrorContains(t, err, `the organization "three" has no template "dev"`)
	_, err = c.run(t, `resource "workspace_volume" "a" {}`, "two")
	require.ErrorContains(t, err, "a push would fail: main.tf:1:")
}
