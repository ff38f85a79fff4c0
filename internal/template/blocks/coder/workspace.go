package coder

import (
	"cmp"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// The values that stand in for what a job leaves out, as at import, are those
// of Coder's provider.

func (j job) workspace(in *instance) error {
	access, err := j.accessURL(in)
	if err != nil {
		return err
	}
	port := 80
	switch {
	case access.Port() != "":
		if port, err = strconv.Atoi(access.Port()); err != nil {
			return fmt.Errorf("read the port of Coder's access URL: %w", err)
		}
	case access.Scheme == "https":
		port = 443
	}
	meta := j.req.GetMetadata()
	stage := meta.GetPrebuiltWorkspaceBuildStage()

	in.attrs["id"] = cty.StringVal(cmp.Or(meta.GetWorkspaceId(), eval.Text(j.id("workspace"))))
	in.attrs["name"] = cty.StringVal(cmp.Or(meta.GetWorkspaceName(), "default"))
	in.attrs["access_url"] = cty.StringVal(access.String())
	in.attrs["access_port"] = cty.NumberIntVal(int64(port))
	in.attrs["transition"] = cty.StringVal(strings.ToLower(meta.GetWorkspaceTransition().String()))
	in.attrs["start_count"] = oneIf(j.starting())
	in.attrs["prebuild_count"] = oneIf(stage.IsPrebuild())
	in.attrs["is_prebuild"] = cty.BoolVal(stage.IsPrebuild())
	in.attrs["is_prebuild_claim"] = cty.BoolVal(stage.IsPrebuiltWorkspaceClaim())
	in.attrs["template_id"] = cty.StringVal(meta.GetTemplateId())
	in.attrs["template_name"] = cty.StringVal(meta.GetTemplateName())
	in.attrs["template_version"] = cty.StringVal(meta.GetTemplateVersion())
	return nil
}

func (j job) starting() bool {
	return j.req.GetMetadata().GetWorkspaceTransition() == proto.WorkspaceTransition_START
}

func oneIf(condition bool) cty.Value {
	if condition {
		return cty.NumberIntVal(1)
	}
	return cty.Zero
}

func (j job) owner(in *instance) error {
	meta := j.req.GetMetadata()
	for name, value := range map[string]string{
		"id":                cmp.Or(meta.GetWorkspaceOwnerId(), eval.Text(j.id("owner"))),
		"name":              cmp.Or(meta.GetWorkspaceOwner(), "default"),
		"full_name":         cmp.Or(meta.GetWorkspaceOwnerName(), "default"),
		"email":             cmp.Or(meta.GetWorkspaceOwnerEmail(), "default@example.com"),
		"ssh_public_key":    meta.GetWorkspaceOwnerSshPublicKey(),
		"ssh_private_key":   meta.GetWorkspaceOwnerSshPrivateKey(),
		"session_token":     meta.GetWorkspaceOwnerSessionToken(),
		"oidc_access_token": meta.GetWorkspaceOwnerOidcAccessToken(),
	} {
		in.attrs[name] = cty.StringVal(value)
	}
	if login := meta.GetWorkspaceOwnerLoginType(); login != "" {
		in.attrs["login_type"] = cty.StringVal(login)
	}

	var groups, roles []cty.Value
	for _, group := range meta.GetWorkspaceOwnerGroups() {
		groups = append(groups, cty.StringVal(group))
	}
	for _, role := range meta.GetWorkspaceOwnerRbacRoles() {
		roles = append(roles, cty.ObjectVal(map[string]cty.Value{
			"name":   cty.StringVal(role.GetName()),
			"org_id": cty.StringVal(role.GetOrgId()),
		}))
	}
	in.setList("groups", groups)
	in.setList("rbac_roles", roles)
	return nil
}

func (in *instance) setList(name string, elements []cty.Value) {
	if len(elements) == 0 {
		in.attrs[name] = cty.ListValEmpty(in.attrs[name].Type().ElementType())
		return
	}
	in.attrs[name] = cty.ListVal(elements)
}

func (j job) task(in *instance) error {
	meta := j.req.GetMetadata()
	id, err := uuid.Parse(cmp.Or(meta.GetTaskId(), uuid.Nil.String()))
	if err != nil {
		return fmt.Errorf("read the task's id: %w", err)
	}
	if id != uuid.Nil {
		in.attrs["id"] = cty.StringVal(id.String())
	}
	in.attrs["enabled"] = cty.BoolVal(id != uuid.Nil)
	in.attrs["prompt"] = cty.StringVal(meta.GetTaskPrompt())
	return nil
}

func (job) provisioner(in *instance) error {
	arch := runtime.GOARCH
	if arch == "arm" {
		arch = "armv7"
	}
	in.attrs["os"] = cty.StringVal(runtime.GOOS)
	in.attrs["arch"] = cty.StringVal(arch)
	return nil
}

func (job) preset(in *instance) error {
	in.nullIfEmpty("prebuilds")
	in.attrs["id"] = in.attrs["name"]
	return nil
}
