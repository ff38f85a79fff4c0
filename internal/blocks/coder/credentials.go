package coder

import (
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/validation"
	"github.com/zclconf/go-cty/cty"
)

func (j job) externalAuth(in *instance) error {
	id := text(in.attrs["id"])
	if id == "" {
		return cty.GetAttrPath("id").NewError(errors.New("id must name one of Coder's external auth providers"))
	}
	in.attrs["access_token"] = cty.StringVal("")
	for _, auth := range j.req.GetExternalAuthProviders() {
		if auth.GetId() == id {
			in.attrs["access_token"] = cty.StringVal(auth.GetAccessToken())
		}
	}
	return nil
}

// secretSource describes coder_secret. Coder reads such blocks and sends their
// values, but v2.20.0 of its provider has no schema for them.
func secretSource() *schema.Resource {
	selector := func(description string) *schema.Schema {
		return &schema.Schema{
			Type:         schema.TypeString,
			Description:  description,
			Optional:     true,
			ExactlyOneOf: []string{"env", "file"},
			ValidateFunc: validation.StringIsNotEmpty,
		}
	}
	return &schema.Resource{
		Description: "A user secret that the workspace's owner must have.",
		Schema: map[string]*schema.Schema{
			"env":          selector("The environment variable that the secret is stored for."),
			"file":         selector("The file that the secret is stored for."),
			"help_message": {Type: schema.TypeString, Required: true, Description: "What an owner who lacks the secret is told."},
			"value":        {Type: schema.TypeString, Computed: true, Sensitive: true, Description: "The secret."},
		},
	}
}

func (j job) secret(in *instance) error {
	env, file := text(in.attrs["env"]), text(in.attrs["file"])
	for _, secret := range j.req.GetUserSecrets() {
		if env != "" && secret.GetEnvName() == env || file != "" && secret.GetFilePath() == file {
			in.attrs["value"] = cty.StringVal(string(secret.GetValue()))
			return nil
		}
	}
	// An import has no owner, and a missing secret must not block stop or delete.
	if j.starting() && j.req.GetMetadata().GetWorkspaceBuildId() != "" {
		return fmt.Errorf("the workspace's owner has no secret for %s: %s", env+file, text(in.attrs["help_message"]))
	}
	in.attrs["value"] = cty.StringVal("")
	return nil
}
