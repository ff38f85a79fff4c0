package report

import (
	"fmt"
	"slices"
	"strings"
)

// MaxNamed is how many things a message names before it counts the rest.
const MaxNamed = 10

// maxNote bounds a stored note, in characters.
const maxNote = 400

// Note tells of something that a build went on without, or had to change. It is
// logged at once. A start also stores its notes, for the workspace's page and for `list`.
func (r *Reporter) Note(object, reason, remedy string) {
	whole := &Failure{Object: object, Reason: reason, Remedy: remedy}
	r.Warnf("%v", whole)
	// It is scrubbed before it is shortened, since half a secret would not be recognised.
	text := shorten(r.Scrub(whole.Error()), maxNote)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

// Notes returns the first few notes, and a line that counts the others.
func (r *Reporter) Notes() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.notes) <= MaxNamed {
		return slices.Clone(r.notes)
	}
	return append(slices.Clone(r.notes[:MaxNamed]), fmt.Sprintf("The build's log has %d more.", len(r.notes)-MaxNamed))
}

// shorten makes one line of a text. It cuts from the middle, since an error begins with its object and ends with its cause.
func shorten(text string, limit int) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) <= limit {
		return string(runes)
	}
	return string(runes[:limit/2]) + " … " + string(runes[len(runes)-limit/2:])
}
