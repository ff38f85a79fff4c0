package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// sharedObjects is an option that is a list of KIND/NAMESPACE/NAME.
type sharedObjects []spec.Shared

func (s *sharedObjects) Set(text string) error {
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		shared, err := spec.ParseShared(entry)
		if err != nil {
			return fmt.Errorf("%q: %w", entry, err)
		}
		if !slices.Contains(*s, shared) {
			*s = append(*s, shared)
		}
	}
	return nil
}

func (s *sharedObjects) UnmarshalYAML(node *yaml.Node) error {
	var entries []string
	if node.Decode(&entries) != nil {
		return errors.New("write a list, as in [secret/coder/npm-token]")
	}
	return s.Set(strings.Join(entries, ","))
}

func (s *sharedObjects) String() string {
	var entries []string
	for _, shared := range *s {
		entries = append(entries, shared.String())
	}
	return strings.Join(entries, ",")
}

func (*sharedObjects) Type() string { return "string-array" }
