package coder

import (
	"errors"
	"fmt"

	"github.com/coder/coder/v2/apiversion"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/validation"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

func (j job) externalAuth(in *instance) error {
	id := eval.Text(in.attrs["id"])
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

// lastMinorWithSecrets is the one version 1.x of Coder's provisioner API whose jobs carry user secrets.
const lastMinorWithSecrets = 17

func (j job) secret(in *instance) error {
	env, file := eval.Text(in.attrs["env"]), eval.Text(in.attrs["file"])
	for _, secret := range j.req.GetUserSecrets() {
		if env != "" && secret.GetEnvName() == env || file != "" && secret.GetFilePath() == file {
			in.attrs["value"] = cty.StringVal(string(secret.GetValue()))
			return nil
		}
	}
	in.attrs["value"] = cty.StringVal("")
	// A missing secret must not block a stop or a delete.
	if !j.starting() {
		return nil
	}
	missing := fmt.Errorf("the workspace's owner has no secret for %s: %s", env+file, eval.Text(in.attrs["help_message"]))
	if len(j.req.GetUserSecrets()) > 0 {
		return missing
	}
	version, _ := in.Memo.Once("coder.api", func() (cty.Value, error) { return cty.StringVal(j.serverAPI()), nil })
	switch major, minor, err := apiversion.Parse(version.AsString()); {
	case err == nil && (major > 1 || minor > lastMinorWithSecrets):
		return fmt.Errorf("this Coder server gives no user secrets to provisioners: it speaks provisioner API %d.%d, and only 1.%d carried them. "+
			"Remove the block, and use a sensitive variable or coder_external_auth", major, minor, lastMinorWithSecrets)
	case j.req.GetMetadata().GetWorkspaceBuildId() == "":
		return nil // An import has no owner.
	case err != nil:
		return fmt.Errorf("%w\nIf the owner has it, this Coder server's provisioner API is newer than 1.%d, and carries no user secrets", missing, lastMinorWithSecrets)
	}
	return missing
}
