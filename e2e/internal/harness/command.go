package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"

	"github.com/coder-vcluster/provisionerd/e2e/internal/tools"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Exec runs a program to its end, with [Env.Environ].
func (e *Env) Exec(t T, changes map[string]string, program string, args ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = e.Scope.Dir, e.Environ(changes), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Command runs provisionerd, which must succeed, and returns its output.
func (e *Env) Command(t T, args ...string) string {
	t.Helper()
	result := e.Exec(t, nil, e.Binary, args...)
	if result.Code != 0 {
		t.Fatalf("provisionerd %q exited with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Rows decodes the JSON array that a command printed.
func Rows[Row any](t T, output string) []Row {
	t.Helper()
	var rows []Row
	must(t, json.Unmarshal([]byte(output), &rows))
	return rows
}

// Tool returns the path of a program that a test cannot do without, and gets it if it is missing.
func Tool(t T, name string) string {
	t.Helper()
	path, err := tools.Find(t.Context(), os.Stderr, name)
	must(t, err)
	return path
}
