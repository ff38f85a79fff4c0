package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"

	"github.com/coder-vcluster/provisionerd/internal/ram"
)

// What a parser's tree takes for each byte, and for each indicator with its one or two nodes.
const (
	treeByteCost      = 4
	treeIndicatorCost = 450
)

// tree is YAML that was parsed with its aliases left in place.
type tree struct {
	size Size
	// duplicate is about the first key that one mapping has twice.
	duplicate error
}

// MeasureYAML checks all documents of a text against the limits, and expands no alias.
func MeasureYAML(account ram.Account, text []byte) (Size, error) {
	var size Size
	for document, err := range trees(account, text) {
		if err == nil {
			err = size.add(document.size)
		}
		if err != nil {
			return size, err
		}
	}
	return size, nil
}

// trees measures one document after another, until the first error.
func trees(account ram.Account, text []byte) func(yield func(tree, error) bool) {
	return func(yield func(tree, error) bool) {
		step := account.Step()
		defer step.Release()
		if err := reserveTree(step, text); err != nil {
			yield(tree{}, err)
			return
		}
		for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
			var root yaml.Node
			err := decoder.Decode(&root)
			if errors.Is(err, io.EOF) {
				return
			}
			var document tree
			if err != nil {
				err = &quotingError{err}
			} else {
				err = document.add(&root, -1)
			}
			if !yield(document, err) || err != nil {
				return
			}
		}
	}
}

// reserveTree bounds what parsing will take. No node but the first stands
// without an indicator, and one within a word is none.
func reserveTree(account ram.Account, text []byte) error {
	if err := checkLength(text); err != nil {
		return err
	}
	indicators := 0
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			indicators++
		case '-', ':', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				indicators++
			}
		}
	}
	if indicators > 2*MaxValues {
		return Size{Values: indicators}.check()
	}
	return account.Reserve(int64(treeByteCost*len(text) + treeIndicatorCost*indicators))
}

// add follows aliases. It ends at the first limit, which bounds its time too.
func (t *tree) add(node *yaml.Node, depth int) error {
	if node.Alias != nil {
		node = node.Alias
	}
	if depth > MaxDepth {
		return errDepth()
	}
	t.size.Values++
	t.size.addText(node.Value)
	if err := t.size.check(); err != nil {
		return err
	}
	if node.Kind == yaml.MappingNode {
		t.size.mappings++
		t.findDuplicate(node)
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode {
			t.size.addText(child.Value)
		} else if err := t.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// findDuplicate passes over what << merges in, which a mapping's own keys may override.
func (t *tree) findDuplicate(mapping *yaml.Node) {
	seen := map[string]bool{}
	for i := 0; i < len(mapping.Content) && t.duplicate == nil; i += 2 {
		key := mapping.Content[i]
		if key.Kind != yaml.ScalarNode || key.Tag == "!!merge" {
			continue
		}
		if seen[key.Value] {
			t.duplicate = &quotingError{fmt.Errorf("line %d: the key %.100q is written twice", key.Line, key.Value)}
		}
		seen[key.Value] = true
	}
}
