package metadata_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

// push validates an agent with a body, and more blocks. A ; stands for a line break, and TEXT for the text.
func push(t *testing.T, body, more, text string) error {
	main := `resource "coder_agent" "main" {;os = "linux";arch = "amd64";` + body + `;};` + more +
		`;resource "terraform_data" "host" { input = coder_agent.main.id };`
	files := archive.New()
	require.NoError(t, files.WriteFile("main.tf", []byte(strings.NewReplacer(";", "\n", "TEXT", `"`+text+`"`).Replace(main)), 0o644))
	return engine.New(engine.DefaultSettings(), nil).Validate(t.Context(), engine.Trial{Files: files, Log: report.Discard})
}

func attached(kind, body string) string {
	return `resource "coder_` + kind + `" "a" {;` + body + `;agent_id = coder_agent.main.id;}`
}

func TestAPushRefusesTextThatCoderCannotStore(t *testing.T) {
	t.Parallel()
	// The widths are those in coderd/database/dump.sql. Zero is for a column of any width.
	for name, c := range map[string]struct {
		body, more string
		width      int
		at         string
	}{
		"a metadata name":    {body: `metadata {;display_name = TEXT;key = "a";script = "a";interval = 1;}`, width: 127, at: "main.tf:5:"},
		"a metadata key":     {body: `metadata {;key = TEXT;script = "a";interval = 1;}`, width: 127, at: "main.tf:5:"},
		"a metadata script":  {body: `metadata {;script = TEXT;key = "a";interval = 1;}`, width: 65535, at: "main.tf:5:"},
		"the directory":      {body: `dir = TEXT`, width: 4096, at: "main.tf:4:"},
		"the startup script": {body: `startup_script = TEXT`, at: "main.tf:4:"},
		"a variable":         {body: `env = { A = TEXT }`, at: "main.tf:4:"},
		"a coder_env":        {more: attached("env", `value = TEXT;name = "A"`), at: "main.tf:7:"},
		"a script":           {more: attached("script", `script = TEXT;display_name = "a";run_on_start = true`), at: "main.tf:7:"},
		"a script's name":    {more: attached("script", `display_name = TEXT;script = "a";run_on_start = true`), width: 127, at: "main.tf:7:"},
		"an app's command":   {more: attached("app", `command = TEXT;slug = "a"`), width: 65534, at: "main.tf:7:"},
		"a dev container":    {more: attached("devcontainer", `workspace_folder = TEXT`), width: 4096, at: "main.tf:7:"},
	} {
		t.Run(name, func(t *testing.T) {
			// Coder counts characters, not bytes.
			require.NoError(t, push(t, c.body, c.more, strings.Repeat("é", max(1, c.width))))
			require.ErrorContains(t, push(t, c.body, c.more, `a\u0000`), c.at+" Text that Coder cannot store")
			if c.width > 0 {
				require.ErrorContains(t, push(t, c.body, c.more, strings.Repeat("é", c.width+1)), c.at+" Text too long for Coder")
			}
		})
	}
}
