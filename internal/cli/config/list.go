package config

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// parsedList is an option that is a list of texts, each of which stands for a value.
type parsedList[T comparable] struct {
	values  *[]T
	parse   func(string) (T, error)
	format  func(T) string
	example string
}

func (l *parsedList[T]) Set(text string) error {
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		value, err := l.parse(entry)
		if err != nil {
			return fmt.Errorf("%q: %w", entry, err)
		}
		if !slices.Contains(*l.values, value) {
			*l.values = append(*l.values, value)
		}
	}
	return nil
}

func (l *parsedList[T]) UnmarshalYAML(node *yaml.Node) error {
	var entries []string
	if node.Decode(&entries) != nil {
		return fmt.Errorf("write a list, as in [%s]", l.example)
	}
	return l.Set(strings.Join(entries, ","))
}

func (l *parsedList[T]) String() string {
	var entries []string
	for _, value := range *l.values {
		entries = append(entries, l.format(value))
	}
	return strings.Join(entries, ",")
}

func (*parsedList[T]) Type() string { return "string-array" }
