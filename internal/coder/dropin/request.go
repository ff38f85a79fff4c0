package dropin

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/coder/terraform-provider-coder/v2/provider"
)

// planRequest rebuilds the request that Coder spread over Terraform's environment.
func planRequest(environ []string) (*proto.PlanRequest, error) {
	env := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	meta, err := buildMetadata(env)
	if err != nil {
		return nil, err
	}
	req := &proto.PlanRequest{Metadata: meta}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := env[name]
		// A parameter's name arrives only as a hash, by which coder_parameter finds it too.
		if hash, ok := strings.CutPrefix(name, "CODER_PARAMETER_PREVIOUS_"); ok {
			req.PreviousParameterValues = append(req.PreviousParameterValues, &proto.RichParameterValue{Name: "CODER_PARAMETER_" + hash, Value: value})
		} else if strings.HasPrefix(name, "CODER_PARAMETER_") {
			req.RichParameterValues = append(req.RichParameterValues, &proto.RichParameterValue{Name: name, Value: value})
		} else if id, ok := strings.CutPrefix(name, provider.ExternalAuthAccessTokenEnvironmentVariable("")); ok {
			req.ExternalAuthProviders = append(req.ExternalAuthProviders, &proto.ExternalAuthProvider{Id: id, AccessToken: value})
		} else if variable, ok := strings.CutPrefix(name, "CODER_SECRET_ENV_"); ok {
			req.UserSecrets = append(req.UserSecrets, &proto.UserSecretValue{EnvName: variable, Value: []byte(value)})
		} else if encoded, ok := strings.CutPrefix(name, "CODER_SECRET_FILE_"); ok {
			path, err := hex.DecodeString(encoded)
			if err != nil {
				return nil, fmt.Errorf("the variable %s: %w", name, err)
			}
			req.UserSecrets = append(req.UserSecrets, &proto.UserSecretValue{FilePath: string(path), Value: []byte(value)})
		}
	}
	return req, nil
}

func buildMetadata(env map[string]string) (*proto.Metadata, error) {
	transition, ok := proto.WorkspaceTransition_value[strings.ToUpper(env["CODER_WORKSPACE_TRANSITION"])]
	if !ok {
		return nil, errByHand
	}
	meta := &proto.Metadata{
		CoderUrl:                      env["CODER_AGENT_URL"],
		WorkspaceTransition:           proto.WorkspaceTransition(transition),
		WorkspaceId:                   env["CODER_WORKSPACE_ID"],
		WorkspaceName:                 env["CODER_WORKSPACE_NAME"],
		WorkspaceBuildId:              env["CODER_WORKSPACE_BUILD_ID"],
		WorkspaceOwner:                env["CODER_WORKSPACE_OWNER"],
		WorkspaceOwnerId:              env["CODER_WORKSPACE_OWNER_ID"],
		WorkspaceOwnerName:            env["CODER_WORKSPACE_OWNER_NAME"],
		WorkspaceOwnerEmail:           env["CODER_WORKSPACE_OWNER_EMAIL"],
		WorkspaceOwnerLoginType:       env["CODER_WORKSPACE_OWNER_LOGIN_TYPE"],
		WorkspaceOwnerSessionToken:    env["CODER_WORKSPACE_OWNER_SESSION_TOKEN"],
		WorkspaceOwnerOidcAccessToken: env["CODER_WORKSPACE_OWNER_OIDC_ACCESS_TOKEN"],
		WorkspaceOwnerSshPublicKey:    env["CODER_WORKSPACE_OWNER_SSH_PUBLIC_KEY"],
		WorkspaceOwnerSshPrivateKey:   env["CODER_WORKSPACE_OWNER_SSH_PRIVATE_KEY"],
		TemplateId:                    env["CODER_WORKSPACE_TEMPLATE_ID"],
		TemplateName:                  env["CODER_WORKSPACE_TEMPLATE_NAME"],
		TemplateVersion:               env["CODER_WORKSPACE_TEMPLATE_VERSION"],
		TaskId:                        env["CODER_TASK_ID"],
		TaskPrompt:                    env["CODER_TASK_PROMPT"],
	}
	switch {
	case env[provider.IsPrebuildEnvironmentVariable()] == "true":
		meta.PrebuiltWorkspaceBuildStage = proto.PrebuiltWorkspaceBuildStage_CREATE
	case env[provider.IsPrebuildClaimEnvironmentVariable()] == "true":
		meta.PrebuiltWorkspaceBuildStage = proto.PrebuiltWorkspaceBuildStage_CLAIM
	}
	if token := env[provider.RunningAgentTokenEnvironmentVariable("")]; token != "" {
		meta.RunningAgentAuthTokens = []*proto.RunningAgentAuthToken{{Token: token}}
	}
	return meta, errors.Join(
		decodeVariable(env, "CODER_WORKSPACE_OWNER_GROUPS", &meta.WorkspaceOwnerGroups),
		decodeVariable(env, "CODER_WORKSPACE_OWNER_RBAC_ROLES", &meta.WorkspaceOwnerRbacRoles),
	)
}

func decodeVariable[T any](env map[string]string, name string, into *[]T) error {
	if env[name] == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(env[name]), into); err != nil {
		return fmt.Errorf("the variable %s: %w", name, err)
	}
	return nil
}
