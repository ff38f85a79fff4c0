package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// namedPaths is an option that is a list of NAME=PATH, or a mapping in the file.
type namedPaths map[string]string

func (p *namedPaths) Set(text string) error {
	for entry := range strings.SplitSeq(text, ",") {
		name, path, _ := strings.Cut(entry, "=")
		if err := p.add(strings.TrimSpace(name), strings.TrimSpace(path)); err != nil {
			return err
		}
	}
	return nil
}

func (p *namedPaths) UnmarshalYAML(node *yaml.Node) error {
	var paths map[string]string
	if err := node.Decode(&paths); err != nil {
		return fmt.Errorf("write a mapping from names to paths: %w", err)
	}
	for name, path := range paths {
		if err := p.add(name, path); err != nil {
			return err
		}
	}
	return nil
}

func (p *namedPaths) add(name, path string) error {
	if name == "" || path == "" {
		return fmt.Errorf("%q needs both a name and a path, as in eu=/etc/kube/eu.yaml", name+"="+path)
	}
	if *p == nil {
		*p = namedPaths{}
	}
	(*p)[name] = path
	return nil
}

func (p *namedPaths) String() string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(*p)) {
		entries = append(entries, name+"="+(*p)[name])
	}
	return strings.Join(entries, ",")
}

func (*namedPaths) Type() string { return "string-array" }
