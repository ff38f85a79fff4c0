// Package coder provides the coder_* block types. Schemas and validation are
// those of Coder's Terraform provider; a job's values come from its request.
package coder

import (
	"context"
	"sync"
	_ "time/tzdata" // Prebuild schedules name time zones, and an image may have none.

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/coder/terraform-provider-coder/v2/provider"
	"github.com/google/uuid"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// Types returns the coder_* block types for one job. serverAPI asks for the version
// of Coder's provisioner API, and returns "" if that is unknown.
func Types(req *proto.PlanRequest, serverAPI func() string) eval.Types {
	types := eval.Types{}
	for name, kind := range kinds() {
		types[name] = &block{kind: kind, job: job{req: req, serverAPI: serverAPI}}
	}
	return types
}

// Secrets lists the credentials that came with a job. A template need not
// mention one for it to turn up in another system's message.
func Secrets(req *proto.PlanRequest) []string {
	var secrets []string
	add := func(secret string) {
		if secret != "" {
			secrets = append(secrets, secret)
		}
	}
	meta := req.GetMetadata()
	add(meta.GetWorkspaceOwnerSessionToken())
	add(meta.GetWorkspaceOwnerOidcAccessToken())
	add(meta.GetWorkspaceOwnerSshPrivateKey())
	for _, token := range meta.GetRunningAgentAuthTokens() {
		add(token.GetToken())
	}
	for _, auth := range req.GetExternalAuthProviders() {
		add(auth.GetAccessToken())
	}
	for _, secret := range req.GetUserSecrets() {
		add(string(secret.GetValue()))
	}
	for _, variable := range req.GetVariableValues() {
		if variable.GetSensitive() {
			add(variable.GetValue())
		}
	}
	return secrets
}

// kind is the part of a block type that all jobs share. It is never changed.
type kind struct {
	mode     eval.Mode
	resource *schema.Resource
	schema   *eval.Schema
	behaviour
}

// behaviour is what a block type does beyond its schema.
type behaviour struct {
	// complete fills in results. It replaces those of the provider's functions
	// that read the process environment, which concurrent jobs would share.
	complete func(job, *instance) error
	// hook says that the provider's own create or read function has checks to
	// make, and does not read the environment.
	hook bool
	// early and independent name attributes; see [eval.Attribute].
	early, independent []string
}

var kinds = sync.OnceValue(func() map[eval.TypeName]*kind {
	behaviours := map[string]behaviour{
		"coder_agent": {
			complete: job.agent,
			// These three are all that init_script depends on.
			early:       []string{"os", "arch", "auth"},
			independent: []string{"token", "init_script"},
		},
		"coder_ai_task":          {complete: job.aiTask, independent: []string{"enabled", "prompt"}},
		"coder_app":              {hook: true},
		"coder_devcontainer":     {complete: job.devcontainer, independent: []string{"subagent_id"}},
		"coder_metadata":         {complete: job.metadata, early: []string{"resource_id", "daily_cost"}},
		"coder_script":           {hook: true},
		"coder_external_auth":    {complete: job.externalAuth},
		"coder_parameter":        {complete: job.parameter},
		"coder_provisioner":      {complete: job.provisioner},
		"coder_secret":           {complete: job.secret},
		"coder_task":             {complete: job.task},
		"coder_workspace":        {complete: job.workspace},
		"coder_workspace_owner":  {complete: job.owner},
		"coder_workspace_preset": {complete: job.preset, hook: true},
	}
	upstream := provider.New()
	upstream.DataSourcesMap["coder_secret"] = secretSource()

	all := map[eval.TypeName]*kind{}
	for mode, resources := range map[eval.Mode]map[string]*schema.Resource{
		eval.Managed: upstream.ResourcesMap,
		eval.Data:    upstream.DataSourcesMap,
	} {
		for name, resource := range resources {
			made := newKind(mode, resource, behaviours[name])
			made.schema.Removed = removedAttributes(name)
			all[eval.TypeName{Mode: mode, Name: name}] = made
		}
	}
	return all
})

func newKind(mode eval.Mode, resource *schema.Resource, b behaviour) *kind {
	converted := convertSchema(resource)
	if converted.Attributes["id"] == nil {
		converted.Attributes["id"] = &eval.Attribute{Type: cty.String, Computed: true}
	}
	converted.Attributes["id"].Independent = mode == eval.Managed
	for _, name := range b.early {
		converted.Attributes[name].Early = true
	}
	for _, name := range b.independent {
		converted.Attributes[name].Independent = true
	}
	return &kind{mode: mode, resource: resource, schema: converted, behaviour: b}
}

// job answers from one job's request.
type job struct {
	req       *proto.PlanRequest
	serverAPI func() string
	unknown   Unknown
}

// id returns the UUID that name has in every build of this workspace, and in no
// other workspace. Coder ties an app's status and a task to the app's id.
func (j job) id(name string) cty.Value {
	name = "coder://" + j.req.GetMetadata().GetWorkspaceId() + "/" + name
	return cty.StringVal(uuid.NewSHA1(uuid.NameSpaceURL, []byte(name)).String())
}

// instance is a block that is being completed.
type instance struct {
	*eval.Request
	// attrs starts as the arguments with their defaults, and becomes the value.
	attrs    map[string]cty.Value
	warnings []string
}

type block struct {
	*kind
	job job
}

func (b *block) Schema() *eval.Schema { return b.schema }

func (b *block) Evaluate(ctx context.Context, req *eval.Request) (eval.Response, error) {
	warnings, err := b.validate(ctx, req)
	if err != nil {
		return eval.Response{}, err
	}
	// Terraform creates nothing in a plan, and reads a data source only once its
	// arguments are known.
	pending := req.Preview
	if b.mode == eval.Data {
		pending = !req.Config.IsWhollyKnown()
	}
	in := &instance{Request: req, attrs: withDefaults(b.resource, req.Config, pending), warnings: warnings}
	if pending {
		if id := in.attrs["id"]; id.IsNull() {
			in.attrs["id"] = cty.UnknownVal(cty.String)
		}
		return eval.Response{Value: cty.ObjectVal(in.attrs), Warnings: in.warnings}, nil
	}
	if in.attrs["id"].IsNull() {
		in.attrs["id"] = b.job.id(req.Address)
	}
	if b.complete != nil {
		if err := b.complete(b.job, in); err != nil {
			return eval.Response{}, err
		}
	}
	return eval.Response{Value: cty.ObjectVal(in.attrs), Warnings: in.warnings}, nil
}
