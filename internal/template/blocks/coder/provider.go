package coder

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// ProviderSchema describes the provider "coder" block.
func (*block) ProviderSchema() *eval.Schema {
	return &eval.Schema{Attributes: map[string]*eval.Attribute{
		"url": {Type: cty.String, Optional: true, Description: "Where agents reach Coder, if not at its access URL."},
	}}
}

// ProviderURL returns the url in the arguments of a provider "coder" block, or "" if it has none.
func ProviderURL(arguments cty.Value) string {
	if arguments == cty.NilVal {
		return ""
	}
	return eval.Text(arguments.GetAttr("url"))
}

// accessURL returns where an instance is to find Coder.
func (j job) accessURL(in *instance) (*url.URL, error) {
	if given := ProviderURL(in.Provider); given != "" {
		access, err := url.Parse(given)
		if err != nil || access.Hostname() == "" || access.Scheme != "http" && access.Scheme != "https" {
			return nil, errors.New(`the url of the provider "coder" must begin with http:// or https:// and a host, as in "http://coder.coder.svc"`)
		}
		return access, nil
	}
	// The stand-in for a job that names no server is that of Coder's provider.
	access, err := url.Parse(cmp.Or(j.req.GetMetadata().GetCoderUrl(), "https://mydeployment.coder.com"))
	if err != nil {
		return nil, fmt.Errorf("read Coder's access URL: %w", err)
	}
	return access, nil
}

// removedAttributes returns what to write in place of the attributes that Coder's provider has dropped from a type.
func removedAttributes(typeName string) map[string]string {
	owner := func(attribute string) string {
		return `Use data.coder_workspace_owner.me.` + attribute + `, and add data "coder_workspace_owner" "me" {}.`
	}
	removed := map[string]map[string]string{
		"coder_workspace": {
			"owner": owner("name"), "owner_id": owner("id"), "owner_name": owner("full_name"), "owner_email": owner("email"), "owner_groups": owner("groups"),
			"owner_session_token": owner("session_token"), "owner_oidc_access_token": owner("oidc_access_token"),
		},
		"coder_agent": {
			"startup_script_timeout":  "Use a coder_script with run_on_start and a timeout.",
			"shutdown_script_timeout": "Use a coder_script with run_on_stop and a timeout.",
			"login_before_ready":      "Use startup_script_behavior.",
		},
		"coder_app": {"name": "Use slug and display_name.", "relative_path": "Use subdomain, which means the opposite."},
	}[typeName]
	for name, instead := range removed {
		removed[name] = "Coder's provider has removed it, and the version that required_providers pins is not used here. " + instead
	}
	return removed
}
