package workspace

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

func TestWhichTemplatesAreOurs(t *testing.T) {
	t.Parallel()
	const (
		ours     = "resource \"workspace_volume\" \"home\" {}\n"
		oursJSON = `"resource": {"workspace_volume": {"home": {}}}`
		mistake  = "output \"a\" { value = }\n"
	)
	padding := strings.Repeat("x", syntax.MaxSource)
	for name, c := range map[string]struct {
		file, text string
		want       bool
	}{
		"plain":                         {"main.tf", ours, true},
		"labels without quotes":         {"main.tf", "resource workspace_volume home {}", true},
		"a comment in the header":       {"main.tf", `resource /* ours */ "workspace_volume" "home" {}`, true},
		"saved on Windows":              {"main.tf", "\ufeff" + strings.ReplaceAll(ours, "\n", "\r\n"), true},
		"after a mistake":               {"main.tf", mistake + ours, true},
		"after an open block":           {"main.tf", "locals {\n" + ours, true},
		"after an open quote":           {"main.tf", "locals { a = \"b }\n" + ours, true},
		"after an open heredoc":         {"main.tf", "locals {\na = <<END\n}\n" + ours, true},
		"too large":                     {"main.tf", "# " + padding + "\n" + ours, true},
		"JSON":                          {"main.tf.json", "{" + oursJSON + "}", true},
		"JSON that is too large":        {"main.tf.json", `{"//": "` + padding + `", ` + oursJSON + "}", true},
		"another provider of that name": {"main.tf", `resource "workspace_group" "admins" {}`, false},
		"a longer name":                 {"main.tf", `resource "workspace_volume_share" "a" {}`, false},
		"a data source":                 {"main.tf", `data "workspace_volume" "a" {}`, false},
		"in a comment":                  {"main.tf", "/*\n" + ours + "*/\n# " + ours + mistake, false},
		"in a heredoc":                  {"main.tf", "locals {\na = <<END\n" + ours + "END\n}\n" + mistake, false},
		"in a value of JSON":            {"main.tf.json", `{"locals": {` + oursJSON + "}}", false},
		"in a module":                   {"module/main.tf", ours, false},
		"in an editor's file":           {".main.tf", ours, false},
		"in a file of another kind":     {"README.md", ours, false},
	} {
		require.Equal(t, c.want, IsDeclaredIn(fstest.MapFS{c.file: {Data: []byte(c.text)}}), name)
	}
}

func TestEveryResourceTypeMakesATemplateOurs(t *testing.T) {
	t.Parallel()
	for name := range Types("", "", nil) {
		require.Contains(t, OwnTypes(), name.Name)
	}
}
