package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// pairs is an option that is a list of NAME=VALUE, or a mapping in the file.
type pairs struct {
	values *map[string]string
	check  func(name, value string) error
}

func isPath(name, path string) error {
	if name == "" || path == "" {
		return errors.New("needs both a name and a path, as in eu=/etc/kube/eu.yaml")
	}
	return nil
}

func isLabel(name, value string) error {
	if problems := append(content.IsLabelKey(name), content.IsLabelValue(value)...); len(problems) > 0 {
		return errors.New("is not a label: " + problems[0])
	}
	return nil
}

func isAnnotation(name, _ string) error {
	if problems := content.IsLabelKey(name); len(problems) > 0 {
		return errors.New("is not an annotation: " + problems[0])
	}
	return nil
}

func (p *pairs) Set(text string) error {
	for entry := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(entry, "=")
		if err := p.add(strings.TrimSpace(name), strings.TrimSpace(value)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pairs) UnmarshalYAML(node *yaml.Node) error {
	var entries map[string]string
	if err := node.Decode(&entries); err != nil {
		return fmt.Errorf("write a mapping from names to values: %w", err)
	}
	for name, value := range entries {
		if err := p.add(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (p *pairs) add(name, value string) error {
	if err := p.check(name, value); err != nil {
		return fmt.Errorf("%q %w", name+"="+value, err)
	}
	*p.values = spec.Overlay(*p.values, map[string]string{name: value})
	return nil
}

func (p *pairs) String() string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(*p.values)) {
		entries = append(entries, name+"="+(*p.values)[name])
	}
	return strings.Join(entries, ",")
}

func (*pairs) Type() string { return "string-array" }
