package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/coder/serpent"
	"gopkg.in/yaml.v3"
)

// filePath is the option that names the settings file. It is not serpent's own
// type for that, whose reader (v0.15) refuses a file with nothing set, drops all
// documents but the first, and names neither the file nor a line in its errors.
type filePath string

func (p *filePath) Set(path string) error { *p = filePath(path); return nil }
func (p *filePath) String() string        { return string(*p) }
func (*filePath) Type() string            { return "file" }

// readFile fills the options that no flag or variable has set.
func readFile(path string, options serpent.OptionSet) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read the settings that --config or PROVISIONERD_CONFIG names: %w", err)
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && !isNull(root) {
			return fmt.Errorf("%s:%d: write each setting as a key and a value, as in `concurrency: 8`", path, root.Line)
		}
		for pair := range slices.Chunk(root.Content, 2) {
			if err := setKey(options, pair[0].Value, pair[1]); err != nil {
				return fmt.Errorf("%s:%d: %w", path, pair[0].Line, err)
			}
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func setKey(options serpent.OptionSet, key string, node *yaml.Node) error {
	var keys []string
	for _, option := range options {
		switch {
		case option.YAML == "":
		case option.YAML != key:
			keys = append(keys, option.YAML)
		case option.ValueSource == serpent.ValueSourceFlag, option.ValueSource == serpent.ValueSourceEnv:
			return nil
		default:
			if err := setFromNode(option, node); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
			return nil
		}
	}
	return fmt.Errorf("unknown option %q; the settings are %s", key, strings.Join(keys, ", "))
}

func setFromNode(option serpent.Option, node *yaml.Node) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch value := option.Value.(type) {
	case *pairs:
		return value.UnmarshalYAML(node)
	case yaml.Unmarshaler:
		if node.Kind != yaml.ScalarNode {
			return value.UnmarshalYAML(node)
		}
	case *serpent.StringArray:
		*value = nil // The file's list replaces the default.
		if node.Kind != yaml.ScalarNode {
			if node.Decode(value) != nil {
				return errors.New("write a list of names, as in [a, b]")
			}
			return nil
		}
	}
	switch {
	case isNull(node):
		return nil
	case node.Kind != yaml.ScalarNode:
		return errors.New("write one value, not a list or a mapping")
	}
	return set(option.Value, node.Value)
}
