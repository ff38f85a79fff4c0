package document

import (
	"bytes"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Lines finds the lines on which the fields of a text stand.
type Lines struct{ documents []*yaml.Node }

// Lines parses a text again, and so is for when there is something to report. What it cannot parse has no lines.
func (r Reader) Lines(text []byte) Lines {
	var lines Lines
	if reserveTree(r.RAM, text) != nil {
		return lines
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			return lines
		}
		lines.documents = append(lines.documents, root.Content...)
	}
}

// Of returns the line of an object's field, such as spec.containers[0].image, or of the nearest
// parent that the text has. It returns 0 if the object is not found.
func (l Lines) Of(kind, namespace, name, field string) int {
	for _, node := range l.documents {
		_, metadata := child(node, "metadata")
		if scalar(node, "kind") == kind && scalar(metadata, "name") == name && scalar(metadata, "namespace") == namespace {
			return lineOf(node, field)
		}
		if _, items := child(node, "items"); items != nil {
			if line := (Lines{items.Content}).Of(kind, namespace, name, field); line > 0 {
				return line
			}
		}
	}
	return 0
}

func lineOf(node *yaml.Node, field string) int {
	line := node.Line
	for field != "" {
		end := strings.IndexAny(field+".", ".[")
		step, rest := field[:end], field[end:]
		if inner, bracketed := strings.CutPrefix(field, "["); bracketed {
			step, rest, _ = strings.Cut(inner, "]")
		}
		key, value := child(node, step)
		if value == nil {
			break
		}
		line, node, field = key.Line, value, strings.TrimPrefix(rest, ".")
	}
	return line
}

// child returns a mapping's entry, or a list's element as both key and value.
func child(node *yaml.Node, step string) (key, value *yaml.Node) {
	if node == nil {
		return nil, nil
	}
	if i, err := strconv.Atoi(step); node.Kind == yaml.SequenceNode && err == nil && i >= 0 && i < len(node.Content) {
		return node.Content[i], node.Content[i]
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == step {
			return node.Content[i], node.Content[i+1]
		}
	}
	return nil, nil
}

func scalar(node *yaml.Node, key string) string {
	if _, value := child(node, key); value != nil {
		return value.Value
	}
	return ""
}
