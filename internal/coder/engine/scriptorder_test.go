package engine_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
)

func script(name, text, more string) string {
	return fmt.Sprintf(`resource "coder_script" %q {;agent_id = coder_agent.main.id;display_name = %[1]q;script = %q;%s;};`, name, text, more)
}

func ordered(rules ...string) string {
	text := `data "coder_script_order" "o" {;`
	for _, rule := range rules {
		text += "rule {;" + rule + ";};"
	}
	return text + "};"
}

const (
	onStart = "run_on_start = true"
	bAfterA = `run = ["coder_script.b"];after = ["coder_script.a"]`
	cAfterB = `run = ["coder_script.c"];after = ["coder_script.b"]`
)

// Coder's agent starts all scripts at once, and so does this test.
func TestScriptsRunInTheirOrder(t *testing.T) {
	for name, c := range map[string]struct {
		a, b  string
		rules []string
		want  string
	}{
		"a chain":           {"sleep 0.3 && echo a >>log", "", []string{bAfterA, cAfterB}, "a\nb's\nc\n"},
		"after a failure":   {"echo a >>log && exit 3", "", []string{bAfterA, cAfterB}, "a\n"},
		"completion is all": {"sleep 0.3 && echo a >>log && exit 3", "", []string{bAfterA + `;requires = "completion"`, cAfterB}, "a\nb's\nc\n"},
		// The wait is longer than the timeout.
		"a timeout begins after the wait": {"sleep 2.5 && echo a >>log", ";timeout = 2", []string{bAfterA, cAfterB}, "a\nb's\nc\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			done := build(t, agent+`resource "terraform_data" "machine" { input = coder_agent.main.token };`+ordered(c.rules...)+
				script("a", c.a, onStart)+script("b", "#!/bin/sh -e\necho \"b's\" >>log", onStart+c.b)+script("c", "echo c >>log", onStart), proto.WorkspaceTransition_START, nil)
			require.Empty(t, done.err)
			dir := t.TempDir()
			var running sync.WaitGroup
			for _, resource := range done.graph.GetResources() {
				for _, agent := range resource.GetAgents() {
					for _, script := range agent.GetScripts() {
						command := exec.CommandContext(t.Context(), "sh", "-c", script.GetScript())
						command.Dir, command.Env = dir, append(os.Environ(), "SHELL=/bin/sh", "CODER_SCRIPT_DATA_DIR="+filepath.Join(dir, script.GetDisplayName()))
						running.Go(func() { _ = command.Run() }) // The log tells the outcome.
					}
				}
			}
			running.Wait()
			log, err := os.ReadFile(filepath.Join(dir, "log"))
			require.NoError(t, err)
			require.Equal(t, c.want, string(log))
		})
	}
}

func TestAPushChecksTheOrderOfScripts(t *testing.T) {
	both := script("a", "true", onStart) + script("b", "true", onStart)
	for name, c := range map[string]struct {
		main string
		verdict
	}{
		"a rule":               {both + ordered(bAfterA), verdict{}},
		"no such script":       {both + ordered(cAfterB), verdict{refusal: `"coder_script.c" names no script`}},
		"no such module":       {both + ordered(`run = ["coder_script.a"];after = ["module.m"]`), verdict{refusal: `"module.m" names no script`}},
		"a script, turned off": {both + script("c", "true", onStart+";count = 0") + ordered(cAfterB), verdict{}},
		"a cycle":              {both + ordered(bAfterA, `run = ["coder_script.a"];after = ["coder_script.b"]`), verdict{refusal: "would then wait for itself"}},
		"two phases":           {both + script("c", "true", "run_on_stop = true") + ordered(cAfterB), verdict{refusal: "Give each phase its own rule"}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, newEngine(), trial(t, pod("")+c.main)) })
	}
}
