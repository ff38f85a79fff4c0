package compare

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"maps"
	"path"
	"slices"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
)

// template is what both provisioners are given.
type template struct {
	Files      map[string][]byte
	Variables  []*proto.VariableValue
	Parameters []*proto.RichParameterValue
	Previous   []*proto.RichParameterValue
	// Claim makes the start the claim of a prebuilt workspace.
	Claim bool
	// Stop adds a stop after the start.
	Stop bool
}

func readFiles(t *testing.T, from fs.FS, under string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	require.NoError(t, fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path.Join(under, name)], err = fs.ReadFile(from, name)
		}
		return err
	}))
	return files
}

func (tpl template) archive(t *testing.T) []byte {
	t.Helper()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	written := map[string]bool{".": true}
	var addDir func(string)
	addDir = func(dir string) {
		if !written[dir] {
			written[dir] = true
			addDir(path.Dir(dir))
			require.NoError(t, writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tpl.Files)) {
		addDir(path.Dir(name))
		require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(tpl.Files[name]))}))
		_, err := writer.Write(tpl.Files[name])
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	return archive.Bytes()
}

// importRequest tells as little as Coder does at an import.
func (tpl template) importRequest() *proto.PlanRequest {
	return &proto.PlanRequest{
		VariableValues: tpl.Variables,
		// Coder sends none. Without this one both sides refuse jfrog-oauth, and its resources are never compared.
		ExternalAuthProviders: []*proto.ExternalAuthProvider{{Id: "jfrog", AccessToken: "jfrog-token"}},
		Metadata:              &proto.Metadata{CoderUrl: "https://coder.test:8443", WorkspaceOwnerGroups: []string{"Everyone"}},
	}
}

// buildRequest has ids that no generator makes, so that they compare as they are.
func (tpl template) buildRequest(transition proto.WorkspaceTransition, state []byte) *proto.PlanRequest {
	request := &proto.PlanRequest{
		State:                   state,
		VariableValues:          tpl.Variables,
		RichParameterValues:     tpl.Parameters,
		PreviousParameterValues: tpl.Previous,
		ExternalAuthProviders:   []*proto.ExternalAuthProvider{{Id: "github", AccessToken: "github-token"}, {Id: "jfrog", AccessToken: "jfrog-token"}},
		Metadata: &proto.Metadata{
			CoderUrl:                      "https://coder.test:8443",
			WorkspaceTransition:           transition,
			WorkspaceId:                   "11111111-1111-1111-1111-111111111111",
			WorkspaceName:                 "Dev-1",
			WorkspaceBuildId:              "22222222-2222-2222-2222-222222222222",
			TemplateId:                    "33333333-3333-3333-3333-333333333333",
			TemplateName:                  "compared",
			TemplateVersion:               "v1",
			WorkspaceOwnerId:              "44444444-4444-4444-4444-444444444444",
			WorkspaceOwner:                "owner",
			WorkspaceOwnerName:            "The Öwner",
			WorkspaceOwnerEmail:           "owner@example.com",
			WorkspaceOwnerGroups:          []string{"Everyone", "platform"},
			WorkspaceOwnerRbacRoles:       []*proto.Role{{Name: "member"}, {Name: "organization-member", OrgId: "org"}},
			WorkspaceOwnerLoginType:       "oidc",
			WorkspaceOwnerSessionToken:    "session-token",
			WorkspaceOwnerOidcAccessToken: "oidc-token",
			WorkspaceOwnerSshPublicKey:    "public-key",
			WorkspaceOwnerSshPrivateKey:   "private-key",
			TaskId:                        "55555555-5555-1555-9555-555555555555",
			TaskPrompt:                    "Mend the \"build\".\n",
		},
	}
	if tpl.Claim && transition == proto.WorkspaceTransition_START {
		request.Metadata.PrebuiltWorkspaceBuildStage = proto.PrebuiltWorkspaceBuildStage_CLAIM
		request.Metadata.RunningAgentAuthTokens = []*proto.RunningAgentAuthToken{{Token: "66666666-6666-6666-6666-666666666666"}}
	}
	return request
}
