package metadata_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/coder"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/std"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/metadata"
)

const mainAgent = `resource "coder_agent" "main" {;os = "linux";arch = "amd64";};`

// convert evaluates and converts a template, in which a ; stands for a line break.
func convert(t *testing.T, main string, options metadata.Options) ([]*proto.Resource, hcl.Diagnostics) {
	config, diags := eval.Load(t.Context(), fstest.MapFS{"main.tf": {Data: []byte(strings.ReplaceAll(main, ";", "\n"))}}, nil)
	require.Empty(t, diags)
	types := coder.Types(&proto.PlanRequest{Metadata: &proto.Metadata{CoderUrl: "https://coder.example.com"}}, func() string { return "" })
	maps.Copy(types, std.Types())
	maps.Copy(types, workspace.Types("id", "", nil))
	result, diags := config.Evaluate(t.Context(), eval.Input{Types: types})
	require.Empty(t, diags)
	graph, diags := metadata.Convert(result, options)
	return graph.GetResources(), diags
}

func data(name, body string) string {
	return `resource "terraform_data" "` + name + `" {;` + body + `;};`
}

func description(name, target, body string) string {
	return `resource "coder_metadata" "` + name + `" {;resource_id = ` + target + `;` + body + `;};`
}

func item(key, value string) string { return `item {;key = "` + key + `";value = ` + value + `;};` }

func namesWhere(resources []*proto.Resource, chosen func(*proto.Resource) bool) (names []string) {
	for _, resource := range resources {
		if chosen(resource) {
			names = append(names, resource.GetName())
		}
	}
	return names
}

func TestWhichResourceGetsTheAgent(t *testing.T) {
	t.Parallel()
	const token = "input = coder_agent.main.token"
	for name, c := range map[string]struct {
		blocks, runBy string
		want          []string
	}{
		"the one that refers to it":          {blocks: data("a", "") + data("b", token), want: []string{"b"}},
		"the nearest":                        {blocks: data("a", "input = terraform_data.b.id") + data("b", token), want: []string{"b"}},
		"the first of equals":                {blocks: data("b", token) + data("a", token), want: []string{"a"}},
		"a local adds a step":                {blocks: "locals { token = coder_agent.main.token };" + data("a", "input = local.token") + data("b", token), want: []string{"b"}},
		"an implied edge does not count":     {blocks: data("a", token+";depends_on = [terraform_data.b]") + data("b", token), want: []string{"b"}},
		"every instance":                     {blocks: data("a", "count = 2;"+token), want: []string{"a", "a"}},
		"none while it has no instance":      {blocks: data("a", "count = 0;"+token) + data("b", "")},
		"never one of Coder's own":           {blocks: `resource "coder_env" "a" {;agent_id = coder_agent.main.id;name = "A";};`},
		"the one that the provisioner names": {blocks: data("a", token) + data("b", ""), runBy: "terraform_data.b", want: []string{"b"}},
	} {
		t.Run(name, func(t *testing.T) {
			var options metadata.Options
			if c.runBy != "" {
				options.Agents = map[string]string{"coder_agent.main": c.runBy}
			}
			resources, diags := convert(t, mainAgent+c.blocks, options)
			require.Empty(t, diags)
			require.Equal(t, c.want, namesWhere(resources, func(r *proto.Resource) bool { return len(r.GetAgents()) > 0 }))
		})
	}
}

func TestWhichResourceGetsTheMetadata(t *testing.T) {
	t.Parallel()
	both := data("a", "") + data("b", "") + `resource "workspace_volume" "home" {;name = "home";size = "1Gi";};`
	for name, c := range map[string]struct {
		target, value, warning string
		want                   []string
	}{
		"the one that it refers to":             {target: "terraform_data.b.id", value: "1", want: []string{"b"}},
		"Coder's rule ignores resource_id":      {target: "terraform_data.b.id", value: "terraform_data.a.id", want: []string{"a"}},
		"a workspace block goes by resource_id": {target: "workspace_volume.home.id", value: "terraform_data.a.id", want: []string{"home"}},
		"none":                                  {target: `"unknown"`, value: "1", warning: "coder_metadata is not shown"},
	} {
		t.Run(name, func(t *testing.T) {
			resources, diags := convert(t, both+description("m", c.target, item("k", c.value)), metadata.Options{})
			require.Equal(t, c.warning, summaries(diags))
			require.Equal(t, c.want, namesWhere(resources, func(r *proto.Resource) bool { return len(r.GetMetadata()) > 0 }))
		})
	}
}

func summaries(diags hcl.Diagnostics) string {
	var all []string
	for _, diag := range diags {
		all = append(all, diag.Summary)
	}
	return strings.Join(all, "; ")
}

// convertItems converts one resource that has the template's items and the provisioner's.
func convertItems(t *testing.T, items string, extra []metadata.Item, preview bool) ([]*proto.Resource, hcl.Diagnostics) {
	return convert(t, data("a", "")+description("m", "terraform_data.a.id", items), metadata.Options{
		Preview: preview, Extras: map[string]metadata.Extra{"terraform_data.a": {Items: extra}},
	})
}

func TestWhichItemsAreShown(t *testing.T) {
	t.Parallel()
	own, secret := []metadata.Item{{Key: "size", Value: "1Gi"}}, []metadata.Item{{Key: "kubeconfig", Value: "token", Sensitive: true}}
	for name, c := range map[string]struct {
		items   string
		extra   []metadata.Item
		preview bool
		want    string
	}{
		"the template's come first, in order": {items: item("z", "1") + item("a", "2"), extra: own, want: "z=1 a=2 size=1Gi"},
		"the template's wins":                 {items: item("size", `"big"`), extra: own, want: "size=big"},
		"a null hides the provisioner's":      {items: item("size", "null"), extra: own, want: "size=(null)"},
		"masked by the template":              {items: item("k", "1;sensitive = true"), want: "k=1(masked)"},
		"a sensitive value is masked unasked": {items: item("k", `sensitive("a")`), extra: secret, want: "k=a(masked) kubeconfig=token(masked)"},
		"a preview has no sensitive value":    {items: item("k", `sensitive("a")`) + item("open", "1"), extra: secret, preview: true, want: "k=(masked) open=1 kubeconfig=(masked)"},
	} {
		t.Run(name, func(t *testing.T) {
			resources, diags := convertItems(t, c.items, c.extra, c.preview)
			require.Empty(t, diags)
			require.Len(t, resources, 1)
			var shown []string
			for _, entry := range resources[0].GetMetadata() {
				text := fmt.Sprintf("%s=%s", entry.GetKey(), entry.GetValue())
				if entry.GetSensitive() {
					text += "(masked)"
				}
				if entry.GetIsNull() {
					text += "(null)"
				}
				shown = append(shown, text)
			}
			require.Equal(t, c.want, strings.Join(shown, " "))
		})
	}
}

func TestWhichItemsCoderCannotStore(t *testing.T) {
	t.Parallel()
	const tooLong = "Text too long for Coder"
	text := func(characters int) string { return strings.Repeat("é", characters) }
	for name, c := range map[string]struct {
		items   string
		extra   []metadata.Item
		refusal string
	}{
		"the longest key and value":           {items: item(text(1024), `"`+text(65536)+`"`)},
		"a longer key":                        {items: item(text(1025), "1"), refusal: tooLong},
		"a longer value":                      {items: item("k", `"`+text(65537)+`"`), refusal: tooLong},
		"a longer value of the provisioner's": {extra: []metadata.Item{{Key: "k", Value: text(65537)}}, refusal: tooLong},
		"a value that is not UTF-8":           {extra: []metadata.Item{{Key: "k", Value: "\xff"}}, refusal: "Text that Coder cannot store"},
	} {
		t.Run(name, func(t *testing.T) {
			_, diags := convertItems(t, c.items, c.extra, false)
			require.Equal(t, c.refusal, summaries(diags))
			require.Equal(t, c.refusal != "", diags.HasErrors())
			require.NotContains(t, diags.Error(), "é", "a value may be a secret")
		})
	}
}
