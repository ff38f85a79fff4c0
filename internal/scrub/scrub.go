// Package scrub keeps a job's secrets out of what people read. It is the only
// code that masks one: logs, errors, metadata and rendered objects all ask it.
package scrub

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
)

// Mask stands in for a secret.
const Mask = "(sensitive)"

// Hidden stands in for an explanation that could quote a secret.
const Hidden = "The details are hidden because a sensitive value is involved."

// Cost is about how many bytes a scrubber keeps for each byte of a secret.
const Cost = 8

// minSecret is the length below which masking within a text would garble
// unrelated words, and so give the secret away.
const minSecret = 4

type set[T comparable] map[T]struct{}

func (s *set[T]) add(element T) (added bool) {
	if s.has(element) {
		return false
	}
	if *s == nil {
		*s = set[T]{}
	}
	(*s)[element] = struct{}{}
	return true
}

func (s *set[T]) has(element T) bool {
	_, ok := (*s)[element]
	return ok
}

// Scrubber knows one job's secrets. It is safe for concurrent use, and the zero value is ready.
type Scrubber struct {
	mu    sync.RWMutex
	known Known
}

// Known is what a scrubber knows.
type Known struct {
	// Secrets are sensitive values, and Anywhere holds their spellings.
	Secrets, Anywhere set[string]
	// Words holds the spellings of what was parsed out of a secret. Much of that is
	// ordinary text, such as a label's value, so it is not masked within a longer word.
	Words set[string]
	// Keys and Fields are the same parts as they stand in a document.
	Keys   set[string]
	Fields set[field]
}

// Known is for saving and loading a job, while nothing else uses the scrubber.
func (s *Scrubber) Known() *Known { return &s.known }

// Add makes texts secret from now on.
func (s *Scrubber) Add(secrets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range secrets {
		if secret != "" && s.known.Secrets.add(secret) {
			addSpellings(&s.known.Anywhere, secret)
		}
	}
}

// Has says whether a text was added.
func (s *Scrubber) Has(secret string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.known.Secrets.has(secret)
}

// addSpellings adds the forms in which API servers and Go's own errors echo a text.
func addSpellings(to *set[string], text string) {
	trimmed := strings.TrimSpace(text)
	// A condition on a secret is sensitive too, and these words stand in many a message.
	if len(trimmed) < minSecret || trimmed == "true" || trimmed == "false" {
		return
	}
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	encoded, _ := json.Marshal(text) // A string always encodes.
	inJSON, inGo := unquote(string(encoded)), unquote(strconv.Quote(text))
	for _, spelling := range []string{text, trimmed, inGo, inJSON, unquote(strconv.Quote(inJSON)), base64.StdEncoding.EncodeToString([]byte(text))} {
		to.add(spelling)
	}
}

// Text masks the secrets in a message, and all that was parsed out of one.
func (s *Scrubber) Text(text string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return mask(text, s.known.Anywhere, s.known.Words)
}

// mask marks all matches before it replaces any, so that secrets that overlap leave no remainder.
func mask(text string, anywhere, words set[string]) string {
	var hidden []bool
	hide := func(spelling string, wholeWord bool) {
		for from, done := 0, 0; ; from++ {
			at := strings.Index(text[from:], spelling)
			if at < 0 {
				return
			}
			from += at
			end := from + len(spelling)
			if wholeWord && (insideWord(text, from) || insideWord(text, end)) {
				continue
			}
			if hidden == nil {
				hidden = make([]bool, len(text))
			}
			for done = max(done, from); done < end; done++ {
				hidden[done] = true
			}
		}
	}
	for spelling := range anywhere {
		hide(spelling, false)
	}
	for spelling := range words {
		hide(spelling, true)
	}
	if hidden == nil {
		return text
	}
	var out strings.Builder
	for i := range hidden {
		switch {
		case !hidden[i]:
			out.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			out.WriteString(Mask)
		}
	}
	return out.String()
}

// insideWord says whether a position has a word's characters on both sides. The n of \n is none.
func insideWord(text string, at int) bool {
	isWord := func(c byte) bool {
		return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
	}
	return at > 0 && at < len(text) && isWord(text[at-1]) && isWord(text[at]) && (at < 2 || text[at-2] != '\\')
}
