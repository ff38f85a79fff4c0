package converge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

// maxUnappliedText bounds an entry of the record's list, in characters.
const maxUnappliedText = 400

// unapplied notes something that a build went on without, or had to change. It is
// logged at once. A start also stores it, for the workspace's page and for `list`.
func (w *Workspace) unapplied(object, reason, remedy string) {
	whole := &report.Failure{Object: object, Reason: reason, Remedy: remedy}
	w.report.Warnf("%v", whole)
	// Scrubbed first, since half a secret is no longer recognised.
	text := shorten(w.report.Scrub(whole.Error()), maxUnappliedText)
	if !slices.Contains(w.notes, text) {
		w.notes = append(w.notes, text)
	}
}

// shorten makes one line of a text, and takes from its middle: an error begins with its object and ends with its cause.
func shorten(text string, limit int) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) <= limit {
		return string(runes)
	}
	return string(runes[:limit/2]) + " … " + string(runes[len(runes)-limit/2:])
}

// unappliedList returns the notes, as many as are worth storing.
func (w *Workspace) unappliedList() []string {
	if len(w.notes) <= maxNamed {
		return w.notes
	}
	return append(slices.Clone(w.notes[:maxNamed]), fmt.Sprintf("The build's log has %d more.", len(w.notes)-maxNamed))
}
