package plan

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
)

func TestVariablesAreThoseOfAPush(t *testing.T) {
	t.Parallel()
	type stored = []codersdk.TemplateVersionVariable
	optional, required := &proto.TemplateVariable{Name: "v", DefaultValue: "default"}, &proto.TemplateVariable{Name: "v", Required: true}
	redacted := stored{{Name: "v", Value: "*redacted*", DefaultValue: "*redacted*", Sensitive: true}}
	for name, c := range map[string]struct {
		declared *proto.TemplateVariable
		given    map[string]string
		stored   stored
		want     []string
		warns    bool
		err      string
	}{
		"given":                   {declared: optional, given: map[string]string{"v": "given"}, stored: stored{{Name: "v", Value: "stored"}}, want: []string{"given"}},
		"given as empty":          {declared: optional, given: map[string]string{"v": ""}, want: []string{""}},
		"stored":                  {declared: optional, stored: stored{{Name: "v", Value: "stored"}, {Name: "gone", Sensitive: true}}, want: []string{"stored"}},
		"stored as a default":     {declared: optional, stored: stored{{Name: "v", Value: "old", DefaultValue: "old"}}, want: []string{"old"}, warns: true},
		"new":                     {declared: optional, want: []string{"default"}},
		"empty, like its default": {declared: &proto.TemplateVariable{Name: "v"}},
		"new and required":        {declared: required, err: "required variables have no value: v."},
		"redacted":                {declared: optional, stored: redacted, err: "which Coder shows to nobody: v."},
		"redacted and given":      {declared: required, given: map[string]string{"v": "given"}, stored: redacted, want: []string{"given"}},
	} {
		values, warnings, err := resolveVariables([]*proto.TemplateVariable{c.declared}, c.given, c.stored)
		if c.err != "" {
			require.ErrorContains(t, err, c.err, name)
			continue
		}
		require.NoError(t, err, name)
		var got []string
		for _, value := range values {
			got = append(got, value.GetValue())
		}
		require.Equal(t, c.want, got, name)
		require.Equal(t, c.warns, len(warnings) > 0, name)
	}
}

func TestAFlagWinsOverTheFileAndThatOverTheFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := func(name, content string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	file("terraform.tfvars", "a = \"folder\"\nb = \"folder\"\nc = \"folder\"")
	declared := []*proto.TemplateVariable{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	given, err := Request{Dir: dir, VariablesFile: file("good.yaml", "b: file\nc: file"), Variables: map[string]string{"c": "flag"}}.givenVariables(declared)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"a": "folder", "b": "file", "c": "flag"}, given)

	for want, request := range map[string]Request{
		`no variable "typo"`: {Dir: dir, Variables: map[string]string{"typo": "hunter2"}},
		"is not YAML":        {Dir: dir, VariablesFile: file("bad.yaml", "hunter2")},
		"no such file":       {Dir: dir, VariablesFile: filepath.Join(dir, "absent")},
	} {
		_, err := request.givenVariables(declared)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
