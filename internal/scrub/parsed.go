package scrub

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// field is a scalar of a document, with the key that it or its list stands under.
type field struct{ Key, Value string }

// AddParsed makes secret the keys and scalars of a document, a tree of JSON's
// types, that was read from a sensitive text. Those in public stay readable.
func (s *Scrubber) AddParsed(document any, public ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addParsed("", document, public)
}

func (s *Scrubber) addParsed(key string, node any, public []string) {
	switch node := node.(type) {
	case nil:
	case map[string]any:
		for key, child := range node {
			s.addKey(key)
			s.addParsed(key, child, public)
		}
	case []any:
		for _, child := range node {
			s.addParsed(key, child, public)
		}
	default:
		text := fmt.Sprint(node)
		if slices.Contains(public, text) || !s.known.Fields.add(field{key, text}) {
			return
		}
		addSpellings(&s.known.Words, text)
		if number, ok := node.(float64); ok {
			addSpellings(&s.known.Words, strconv.FormatFloat(number, 'f', -1, 64))
		}
	}
}

// AddPart makes secret a key or a number of a sensitive value.
func (s *Scrubber) AddPart(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(text) >= minSecret {
		s.addKey(text)
	}
}

func (s *Scrubber) addKey(key string) {
	if !isKubernetesField(key) && s.known.Keys.add(key) {
		addSpellings(&s.known.Words, key)
	}
}

// Inserted returns the secrets that a template put into a text, which made the
// text sensitive. There are none in a text that is a secret through and through.
func (s *Scrubber) Inserted(text string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var inside []string
	for secret := range s.known.Secrets {
		if len(secret) >= minSecret && strings.Contains(text, secret) {
			inside = append(inside, secret)
		}
	}
	// Each step by which the text was put together is a secret too, and holds the smaller ones.
	slices.SortFunc(inside, func(a, b string) int { return len(a) - len(b) })
	var smallest []string
	for _, secret := range inside {
		if secret != text && !slices.ContainsFunc(smallest, func(smaller string) bool { return strings.Contains(secret, smaller) }) {
			smallest = append(smallest, secret)
		}
	}
	return smallest
}

// Document returns a copy of a tree of JSON's types, with the secrets among its keys and scalars masked.
func (s *Scrubber) Document(document any) any {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.masked("", document)
}

func (s *Scrubber) masked(key string, node any) any {
	switch node := node.(type) {
	case nil:
		return nil
	case map[string]any:
		return s.maskedMap(node)
	case []any:
		list := make([]any, len(node))
		for i, child := range node {
			list[i] = s.masked(key, child)
		}
		return list
	}
	text := fmt.Sprint(node)
	if s.known.Fields.has(field{key, text}) {
		return Mask
	}
	if _, isText := node.(string); !isText {
		return node
	}
	if shown := s.maskedText(text); shown != text {
		return shown
	}
	return node
}

// maskedText knows a secret of any length where it is all of the text.
func (s *Scrubber) maskedText(text string) string {
	if s.known.Secrets.has(text) || s.known.Keys.has(text) {
		return Mask
	}
	return mask(text, s.known.Anywhere, nil)
}

func (s *Scrubber) maskedMap(node map[string]any) map[string]any {
	fields := make(map[string]any, len(node))
	for _, key := range slices.Sorted(maps.Keys(node)) {
		shown := key
		if !isKubernetesField(key) {
			shown = s.maskedText(key)
		}
		if _, taken := fields[shown]; taken {
			shown = fmt.Sprintf("%s %d", shown, len(fields)+1)
		}
		fields[shown] = s.masked(key, node[key])
	}
	return fields
}
