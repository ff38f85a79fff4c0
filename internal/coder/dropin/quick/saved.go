package quick

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// What plan and apply leave to be shown, in the job's folder.
const (
	GraphFile      = ".terraform/provisionerd/graph.dot"
	ShownStateFile = ".terraform/provisionerd/state.json"
)

// Plan is the content of the plan file.
type Plan struct {
	// Request is a PlanRequest, since Coder gives parameters to plan alone.
	Request []byte
	// Build is what the apply carries out.
	Build []byte
	// Shown and Replacements are the output of show, with and without -json.
	Shown        json.RawMessage
	Replacements string
}

// ReadPlan reads a plan file.
func ReadPlan(path string) (Plan, error) {
	var saved Plan
	text, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(text, &saved) != nil || len(saved.Request) == 0) {
		err = fmt.Errorf("%s is not a plan of provisionerd", path)
	}
	return saved, err
}

// IsQuestion says whether [Show] answers a command.
func IsQuestion(command string) bool { return command == "show" || command == "graph" }

// Show answers show and graph, for a template of ours.
func Show(args []string, stdout io.Writer) error {
	text, err := shown(args)
	if err == nil {
		_, err = stdout.Write(text)
	}
	return err
}

func shown(args []string) ([]byte, error) {
	last := args[len(args)-1]
	switch {
	case args[0] == "graph":
		return readOr(GraphFile, "digraph {}")
	case len(args) == 1 || strings.HasPrefix(last, "-"):
		return readOr(ShownStateFile, `{"format_version": "1.0"}`)
	}
	saved, err := ReadPlan(last)
	if slices.Contains(args, "-json") {
		return saved.Shown, err
	}
	return []byte(saved.Replacements), err
}

// readOr is for a delete with no state, where Coder runs neither plan nor apply, and still asks.
func readOr(name, otherwise string) ([]byte, error) {
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return []byte(otherwise), nil
	}
	return text, err
}
