package compare

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/stretchr/testify/require"
)

// TestModules calls each module under $COMPARE_MODULES from a small template.
func TestModules(t *testing.T) {
	t.Parallel()
	root := cmp.Or(os.Getenv(modulesVariable), "testdata/modules")
	modules := findModules(t, root)
	require.NotEmpty(t, modules, "no folder under %s holds a .tf file", root)

	var mu sync.Mutex
	verdicts := map[verdict][]string{}
	t.Cleanup(func() {
		t.Logf("%s: %d of %d modules equal", stock.Version, len(verdicts[equal]), len(modules))
		for _, v := range []verdict{refusedByName, refusedByBoth, different} {
			t.Logf("%d %s %v", len(verdicts[v]), v, slices.Sorted(slices.Values(verdicts[v])))
		}
	})
	for _, module := range modules {
		t.Run(strings.ReplaceAll(module, "/", "."), func(t *testing.T) {
			t.Parallel()
			files := readFiles(t, os.DirFS(filepath.Join(root, module)), "module")
			files["main.tf"] = caller(files)
			v, _ := judge(t, template{Files: files})
			mu.Lock()
			defer mu.Unlock()
			verdicts[v] = append(verdicts[v], module)
		})
	}
}

// findModules returns the outermost folders with .tf files. In a clone of
// coder/registry it passes over the templates and examples.
func findModules(t *testing.T, root string) []string {
	t.Helper()
	dir := os.DirFS(root)
	modules, err := fs.Glob(dir, "registry/*/modules/*")
	require.NoError(t, err)
	if len(modules) > 0 {
		return modules
	}
	require.NoError(t, fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if sources, _ := fs.Glob(dir, path.Join(name, "*.tf")); len(sources) > 0 {
			modules = append(modules, name)
			return fs.SkipDir
		}
		return nil
	}))
	return modules
}

const callerTemplate = providers + `
data "coder_workspace" "me" {}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "terraform_data" "host" {
  input = coder_agent.main.token
}

module "compared" {
  count  = data.coder_workspace.me.start_count
  source = "./module"
%s}
`

// caller gives a module the constant arguments of the first example in its
// README. A required variable that is left gets its value from a later example,
// or else a plain string.
func caller(files map[string][]byte) []byte {
	examples := exampleArguments(files["module/README.md"])
	arguments := map[string]string{}
	for name, required := range variables(files) {
		for i, example := range examples {
			if i == 0 || required {
				arguments[name] = cmp.Or(arguments[name], example[name])
			}
		}
		switch {
		case name == "agent_id":
			arguments[name] = "coder_agent.main.id"
		case arguments[name] != "":
		case name == "project_path":
			// rstudio-server cannot render its script with its own default.
			arguments[name] = `"/home/coder/project"`
		case !required:
			delete(arguments, name)
		case strings.HasSuffix(name, "url"):
			arguments[name] = `"https://example.com"`
		default:
			arguments[name] = `"example"`
		}
	}
	var body strings.Builder
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		fmt.Fprintf(&body, "  %s = %s\n", name, arguments[name])
	}
	return fmt.Appendf(nil, callerTemplate, &body)
}

// variables tells for each of the module's variables whether it is required.
func variables(files map[string][]byte) map[string]bool {
	required := map[string]bool{}
	for name, content := range files {
		if ok, _ := path.Match("module/*.tf", name); ok {
			for _, block := range blocks(content, "variable") {
				required[block.Labels[0]] = block.Body.Attributes["default"] == nil
			}
		}
	}
	return required
}

var codeFence = regexp.MustCompile("(?s)```(?:tf|hcl|terraform)\n(.*?)```")

func exampleArguments(readme []byte) []map[string]string {
	var examples []map[string]string
	for _, fence := range codeFence.FindAllSubmatch(readme, -1) {
		for _, block := range blocks(fence[1], "module") {
			example := map[string]string{}
			for name, attr := range block.Body.Attributes {
				if len(attr.Expr.Variables()) == 0 {
					example[name] = string(attr.Expr.Range().SliceBytes(fence[1]))
				}
			}
			examples = append(examples, example)
		}
	}
	return examples
}

// blocks returns none for a source that does not parse.
func blocks(source []byte, kind string) []*hclsyntax.Block {
	file, diags := hclsyntax.ParseConfig(source, "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil
	}
	return slices.DeleteFunc(file.Body.(*hclsyntax.Body).Blocks, func(b *hclsyntax.Block) bool {
		return b.Type != kind || len(b.Labels) != 1
	})
}
