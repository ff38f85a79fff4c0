package std

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// cachedImage answers as the provider does for an image that is not in the cache, so the pod builds
// it. To look for one, the provisioner would have to clone the owner's repository and run its build.
func cachedImage() computed {
	// Each option becomes the variable ENVBUILDER_NAME.
	options := attributes{"cache_repo": required(cty.String), "git_url": required(cty.String), "ignore_paths": optional(cty.List(cty.String))}
	for ty, names := range map[cty.Type]string{
		cty.String: `base_image_cache_dir build_context_path devcontainer_dir devcontainer_json_path docker_config_base64 dockerfile_path fallback_image
			git_http_proxy_url git_password git_ssh_private_key_base64 git_ssh_private_key_path git_username ssl_cert_base64 workspace_folder`,
		cty.Number: "cache_ttl_days git_clone_depth",
		cty.Bool:   "exit_on_build_failure git_clone_single_branch insecure remote_repo_build_mode verbose",
	} {
		for name := range strings.FieldsSeq(names) {
			options[name] = optional(ty)
		}
	}
	options["git_password"].Sensitive, options["git_ssh_private_key_base64"].Sensitive, options["docker_config_base64"].Sensitive = true, true, true
	schema := &eval.Schema{Attributes: attributes{
		"builder_image": required(cty.String), "extra_env": optional(cty.Map(cty.String)), "build_secrets": eval.Secret(optional(cty.Map(cty.String))),
		"id": result(cty.String), "exists": result(cty.Bool), "image": result(cty.String),
		"env": eval.Secret(result(cty.List(cty.String))), "env_map": eval.Secret(result(cty.Map(cty.String))),
	}}
	maps.Copy(schema.Attributes, options)
	return computed{
		schema: schema, warning: "No prebuilt image is looked up, so the pod builds its own. It still takes its layers from the cache_repo.",
		compute: func(_ *eval.Request, attrs values) error {
			env := envbuilderVariables(attrs, slices.Collect(maps.Keys(options)))
			attrs["id"], attrs["exists"], attrs["image"] = cty.StringVal(uuid.Nil.String()), cty.False, attrs["builder_image"]
			attrs["env"], attrs["env_map"] = listOf(assignments(cty.MapVal(env))), cty.MapVal(env)
			return nil
		},
	}
}

func envbuilderVariables(attrs values, options []string) values {
	env := values{"ENVBUILDER_REMOTE_REPO_BUILD_MODE": cty.StringVal("true")}
	for _, name := range options {
		variable := "ENVBUILDER_" + strings.ToUpper(name)
		if text, err := convert.Convert(attrs[name], cty.String); err == nil && eval.Text(text) != "" {
			env[variable] = text
		} else if err != nil && isSet(attrs[name]) {
			env[variable] = cty.StringVal(strings.Join(texts(attrs[name]), ","))
		}
	}
	if isSet(attrs["build_secrets"]) {
		env["ENVBUILDER_BUILD_SECRETS"] = cty.StringVal(strings.Join(assignments(attrs["build_secrets"]), ","))
	}
	if isSet(attrs["extra_env"]) {
		for name, value := range attrs["extra_env"].AsValueMap() {
			if name != "ENVBUILDER_CACHE_REPO" && name != "ENVBUILDER_GIT_URL" && eval.Text(value) != "" {
				env[name] = value
			}
		}
	}
	return env
}

// assignments returns the entries of a map as NAME=VALUE, in order.
func assignments(entries cty.Value) (list []string) {
	for name, value := range entries.Elements() {
		list = append(list, name.AsString()+"="+eval.Text(value))
	}
	return list
}
