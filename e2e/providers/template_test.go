package providers

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

const requirements = `terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}
`

// readTemplate prepares a template for a machine with no network. Both sides get the result.
func readTemplate(t *testing.T, dir string) harness.Source {
	source := harness.Source{Files: map[string]string{}, Variables: map[string]string{}}
	addModule(t, source, dir, ".")
	return source
}

func addModule(t *testing.T, source harness.Source, dir, under string) {
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.Contains(name, ".terraform") || path.Ext(name) == ".png" {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		if name = path.Join(under, name); path.Ext(name) == ".tf" {
			content = prepare(t, source, name, content)
			source.Files[path.Join(path.Dir(name), "requirements.tf")] = requirements
		}
		source.Files[name] = string(content)
		return err
	}))
}

var registrySource = regexp.MustCompile(`"registry\.coder\.com/([\w-]+)/([\w-]+)/coder"`)

// prepare drops the providers' versions and the tags, takes modules from the clone, and answers what has no default.
func prepare(t *testing.T, source harness.Source, name string, content []byte) []byte {
	file, diags := hclwrite.ParseConfig(content, name, hcl.InitialPos)
	if diags.HasErrors() {
		return content
	}
	for _, block := range file.Body().Blocks() {
		body, labels := block.Body(), append(block.Labels(), "")
		text := func(attribute string) string {
			if found := body.GetAttribute(attribute); found != nil {
				return strings.TrimSpace(string(found.Expr().BuildTokens(nil).Bytes()))
			}
			return ""
		}
		switch match := registrySource.FindStringSubmatch(text("source")); {
		case block.Type() == "terraform" || labels[0] == "coder_workspace_tags":
			file.Body().RemoveBlock(block)
		case block.Type() == "variable" && path.Dir(name) == "." && (text("default") == "" || text("default") == `""` && strings.Contains(labels[0], "namespace")):
			source.Variables[labels[0]] = answerFor(text("type"))
		case block.Type() == "module" && match != nil:
			folder := "registry-" + labels[0]
			module := checkOut(t, strings.Replace(match[1], "modules", "coder", 1), match[2], strings.Trim(text("version"), `"`))
			addModule(t, source, module, path.Join(path.Dir(name), folder))
			body.RemoveAttribute("version")
			body.SetAttributeValue("source", cty.StringVal("./"+folder))
		}
	}
	return file.Bytes()
}

// checkOut returns a folder with the newest release of a module that fits the constraint.
// The clone has no tags for the oldest releases, and its newest commit stands in for those.
func checkOut(t *testing.T, namespace, name, constraint string) string {
	clone, dir := os.Getenv(modulesVariable), t.TempDir()
	require.NotEmpty(t, clone, "%s must name a clone of coder/registry", modulesVariable)
	run := func(args ...string) string {
		output, err := process.Output(t.Context(), clone, nil, args...)
		require.NoError(t, err)
		return output
	}
	wanted, err := version.NewConstraint(cmp.Or(constraint, ">= 0"))
	require.NoError(t, err)
	revision := "HEAD"
	for tag := range strings.FieldsSeq(run("git", "tag", "--sort=version:refname", "--list", path.Join("release", namespace, name, "*"))) {
		if wanted.Check(version.Must(version.NewVersion(path.Base(tag)))) {
			revision = tag
		}
	}
	archive := filepath.Join(t.TempDir(), "module.tar")
	run("git", "archive", "--output", archive, revision+":"+path.Join("registry", namespace, "modules", name))
	run("tar", "-xf", archive, "-C", dir)
	return dir
}

// answerFor returns a value that is also a name and a quantity.
func answerFor(variableType string) string {
	if variableType == "bool" {
		return "false"
	}
	return "1"
}
