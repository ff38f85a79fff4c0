package engine_test

import (
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
)

const (
	start = proto.WorkspaceTransition_START
	stop  = proto.WorkspaceTransition_STOP
)

func shown(value string) string {
	return `resource "terraform_data" "a" {};resource "coder_metadata" "a" {;resource_id = terraform_data.a.id;item {;key = "a";value = ` + value + `;};};`
}

func item(t *testing.T, b built, key string) string {
	require.Empty(t, b.err)
	for _, resource := range b.graph.Resources {
		for _, item := range resource.Metadata {
			if item.Key == key {
				return item.Value
			}
		}
	}
	t.Fatalf("no resource has the item %q", key)
	return ""
}

func TestStateThatIsNotOursIsHandedBack(t *testing.T) {
	for state, want := range map[string]string{
		`{"version": 4, "terraform_version": "1.11.4"}`: "written by Terraform",
		`{"provisionerd": 4, "serial": {}}`:             "newer release",
		`{"provisionerd": 1, "serial": {}}`:             "damaged",
		`{"provisionerd": 1, "workspace_id": "other"}`:  "another workspace",
		`{"provisio`: "damaged",
	} {
		for transition := range proto.WorkspaceTransition_name {
			refused := build(t, block("cluster", ""), proto.WorkspaceTransition(transition), []byte(state))
			// `coder update` begins with a stop, also on the way back to Terraform.
			if stops := proto.WorkspaceTransition(transition) == proto.WorkspaceTransition_STOP; stops && want == "written by Terraform" {
				require.Empty(t, refused.err)
			} else {
				require.Contains(t, refused.err, want)
			}
			require.Equal(t, state, string(refused.state))
		}
	}
}

func TestTerraformsJobFailsAndNamesTheTag(t *testing.T) {
	const state = `{"version": 4, "terraform_version": "1.11.4"}`
	for name, main := range map[string]string{
		"another provider's resource": `resource "aws_instance" "dev" {}`,
		"a template that evaluates":   `resource "random_uuid" "a" {}`,
		"one that cannot be loaded":   `module "a" { source = "./absent" }`,
	} {
		for transition := range proto.WorkspaceTransition_name {
			refused := build(t, main, proto.WorkspaceTransition(transition), []byte(state))
			require.Contains(t, refused.err, "must have the tag provisioner=vcluster", name)
			require.Equal(t, state, string(refused.state), name)
		}
	}
	require.Empty(t, build(t, block("cluster", "")+`;module "a" { source = "./absent" }`, stop, []byte(state)).err, "a broken template of ours does not block the way back")
}

func TestGeneratedValuesLastUntilTheirKeepersChange(t *testing.T) {
	main := func(keeper string) string {
		return `resource "random_password" "a" {;length = 20;keepers = { a = "` + keeper + `" };};resource "random_uuid" "a" {};resource "random_id" "a" { byte_length = 8 };` +
			shown(`"${random_uuid.a.result} ${random_id.a.hex} ${nonsensitive(random_password.a.result)}"`)
	}
	first := build(t, main("a"), start, nil)
	again := build(t, main("a"), start, build(t, main("a"), stop, first.state).state)
	require.Equal(t, item(t, first, "a"), item(t, again, "a"))

	const passwordAt = 36 + 1 + 16 + 1
	changed := item(t, build(t, main("b"), start, again.state), "a")
	require.Equal(t, item(t, first, "a")[:passwordAt], changed[:passwordAt])
	require.NotEqual(t, item(t, first, "a")[passwordAt:], changed[passwordAt:])
}

func TestMetadataBeyondCodersLimitFailsThePlan(t *testing.T) {
	before := build(t, shown(`format("%65536s", "")`), start, nil)
	require.Len(t, item(t, before, "a"), 65536)
	refused := build(t, shown(`format("%65537s", "")`), start, before.state)
	require.Contains(t, refused.err, "65536")
	require.Equal(t, before.state, refused.state)
}

// The state below is format 1. It must open in every release.
func TestStoredImportKeepsItsTokenAndItsKind(t *testing.T) {
	const token = "22222222-2222-2222-2222-222222222222"
	state := []byte(`{"provisionerd":1,"workspace_id":"` + workspaceID + `","kind":"imported","import":{"rotation":"","tokens":{"coder_agent.main":"` + token + `"}}}`)
	imported := agent + block("cluster", "imported {}") + block("pod", `agent_id = coder_agent.main.id;image = "dev"`)

	started := build(t, imported, start, build(t, imported, stop, state).state)
	require.Contains(t, item(t, started, "import command"), "kubectl apply")
	require.Contains(t, string(started.state), `"kind":"imported","cluster":"`+workspaceID+`","import":{"rotation":"","tokens":{"coder_agent.main":"`+token+`"}}`)
	var tokens []string
	for _, resource := range started.graph.Resources {
		for _, agent := range resource.Agents {
			tokens = append(tokens, agent.GetToken())
		}
	}
	require.Equal(t, []string{token}, tokens)
	require.Contains(t, build(t, pod(""), start, state).err, "cannot move to one of the kind vcluster")
}
