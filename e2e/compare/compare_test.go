package compare

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/coder-vcluster/provisionerd/e2e/compare/internal/mirror"
)

const providers = `terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}
`

// TestCases compares testdata/*.txtar. Above its files a case may say, a line
// each: "variable NAME=VALUE", "parameter NAME=VALUE", "previous NAME=VALUE",
// "claim", "stop", and "refused JOB: TEXT" with a part of provisionerd's error.
func TestCases(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			tpl, want := readCase(t, file)
			_, got := judge(t, tpl)
			assert.Equal(t, want.RefusedAt, got.RefusedAt, got.Refusal)
			assert.Contains(t, got.Refusal, want.Refusal)
		})
	}
}

func readCase(t *testing.T, file string) (tpl template, want outcome) {
	t.Helper()
	archive, err := txtar.ParseFile(file)
	require.NoError(t, err)
	tpl.Files = map[string][]byte{}
	for _, file := range archive.Files {
		tpl.Files[file.Name] = file.Data
		if filepath.Ext(file.Name) == ".tf" {
			tpl.Files[filepath.Join(filepath.Dir(file.Name), "providers.tf")] = []byte(providers)
		}
	}
	for line := range strings.Lines(string(archive.Comment)) {
		keyword, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, value, _ := strings.Cut(rest, "=")
		switch keyword {
		case "", "#":
		case "variable":
			tpl.Variables = append(tpl.Variables, &proto.VariableValue{Name: name, Value: value})
		case "parameter":
			tpl.Parameters = append(tpl.Parameters, &proto.RichParameterValue{Name: name, Value: value})
		case "previous":
			tpl.Previous = append(tpl.Previous, &proto.RichParameterValue{Name: name, Value: value})
		case "claim":
			tpl.Claim = true
		case "stop":
			tpl.Stop = true
		case "refused":
			want.RefusedAt, want.Refusal, _ = strings.Cut(rest, ": ")
		default:
			t.Fatalf("%s: unknown line %q", file, line)
		}
	}
	return tpl, want
}

// TestCoderFixtures compares the templates with which Coder tests its own
// provisioner, where they lie in its Go module.
func TestCoderFixtures(t *testing.T) {
	t.Parallel()
	module, err := mirror.Output(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/coder/coder/v2")
	require.NoError(t, err)
	root := filepath.Join(module, "provisioner/terraform/testdata/resources")
	fixtures, err := os.ReadDir(root)
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	notEqual := map[string]verdict{
		"kubernetes-metadata":         refusedByName,
		"presets-multiple-defaults":   refusedByBoth,
		"resource-metadata-duplicate": refusedByBoth,
	}
	for _, fixture := range slices.DeleteFunc(fixtures, func(entry os.DirEntry) bool { return !entry.IsDir() }) {
		t.Run(fixture.Name(), func(t *testing.T) {
			t.Parallel()
			want, ok := notEqual[fixture.Name()]
			if !ok {
				want = equal
			}
			got, _ := judge(t, template{Files: readFiles(t, os.DirFS(filepath.Join(root, fixture.Name())), ".")})
			assert.Equal(t, want, got)
		})
	}
}
