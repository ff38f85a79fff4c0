package document

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Objects reads Kubernetes objects as kubectl does: YAML documents, JSON objects
// one after another, and Lists of either. It passes over empty documents.
func (r Reader) Objects(content []byte) ([]*unstructured.Unstructured, error) {
	text, err := boundedText(content)
	if err != nil {
		return nil, err
	}
	documents, err := r.split(text)
	if err != nil {
		return nil, fmt.Errorf("document %d: %w", len(documents)+1, r.explain(err))
	}
	var inserted []string
	if r.Secrets != nil {
		inserted = r.Secrets.Inserted(string(content))
	}
	var objects []*unstructured.Unstructured
	for i, document := range documents {
		value, err := r.decode(document)
		if err == nil {
			objects, err = r.appendObjects(objects, value, inserted)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", i+1, r.explain(err))
		}
	}
	return objects, nil
}

// Measure checks a text that another library will read as [Reader.Objects] does.
// After a mistake, the size is that of the documents before it.
func (r Reader) Measure(text []byte) (Size, error) {
	if err := checkLength(text); err != nil {
		return Size{}, err
	}
	documents, err := r.split(text)
	var total Size
	for _, document := range documents {
		_ = total.add(document.size) // split has checked the sum.
	}
	return total, r.explain(err)
}

// split measures all documents before any is expanded. With an error, it returns those before it.
func (r Reader) split(text []byte) (documents []source, err error) {
	// sourceCost is for the list itself, which a text of tiny documents makes long.
	const sourceCost = 256
	var total Size
	add := func(document source) error {
		err := document.measure(r.RAM)
		if err == nil {
			err = errors.Join(total.add(document.size), r.RAM.Reserve(sourceCost))
		}
		if err == nil {
			documents = append(documents, document)
		}
		return err
	}
	for parts := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		part, err := parts.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return documents, &quotingError{err}
		}
		for object, rest := cutJSON(part); object != nil; object, rest = cutJSON(part) {
			if err := add(source{text: object, isJSON: true}); err != nil {
				return documents, err
			}
			part = rest
		}
		if len(bytes.TrimSpace(part)) > 0 {
			if err := add(source{text: part}); err != nil {
				return documents, err
			}
		}
	}
}

// cutJSON returns the JSON object that a text starts with, if it does, and the rest.
func cutJSON(text []byte) (object, rest []byte) {
	// The library leaves in place a separator that has no document before it.
	text = bytes.TrimPrefix(text, []byte("---\n"))
	var first json.RawMessage
	decoder := json.NewDecoder(bytes.NewReader(text))
	if !utilyaml.IsJSONBuffer(text) || decoder.Decode(&first) != nil {
		return nil, text
	}
	if rest = text[decoder.InputOffset():]; string(bytes.TrimSpace(rest)) == "..." {
		// YAML's marker for the end of a document is no document by itself.
		return first, nil
	}
	return first, rest
}

func (r Reader) appendObjects(objects []*unstructured.Unstructured, content any, inserted []string) ([]*unstructured.Unstructured, error) {
	if content == nil {
		return objects, nil
	}
	fields, ok := content.(map[string]any)
	if !ok {
		return nil, errors.New("expected a mapping with apiVersion, kind and metadata")
	}
	object := &unstructured.Unstructured{Object: fields}
	if items, ok := fields["items"].([]any); object.GetKind() == "List" || ok && strings.HasSuffix(object.GetKind(), "List") {
		for i, item := range items {
			// The API server's own lists, such as a ConfigMapList, leave out the type of their items.
			if entry, ok := item.(map[string]any); ok && entry["kind"] == nil && entry["apiVersion"] == nil {
				entry["apiVersion"], entry["kind"] = object.GetAPIVersion(), strings.TrimSuffix(object.GetKind(), "List")
			}
			var err error
			if objects, err = r.appendObjects(objects, item, inserted); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return objects, nil
	}
	for _, field := range []string{"apiVersion", "kind", "metadata.name"} {
		if value, _, _ := unstructured.NestedString(fields, strings.Split(field, ".")...); value == "" {
			return nil, fmt.Errorf("%s is missing or not a string", field)
		}
	}
	if r.Secrets != nil {
		r.Secrets.AddParsed(fields, identity(object, inserted)...)
	}
	// The accessors would silently drop all labels because of one that is a number.
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(fields, "metadata", field); err != nil {
			return nil, fmt.Errorf("metadata.%s of %s %s must map strings to strings; quote numbers and booleans", field, object.GetKind(), object.GetName())
		}
	}
	return append(objects, object), nil
}

// identity returns what messages may call an object of a sensitive text: its
// type, and its name if the template wrote that around the secrets it inserted.
func identity(object *unstructured.Unstructured, inserted []string) []string {
	public := []string{object.GetAPIVersion(), object.GetKind()}
	for _, name := range []string{object.GetName(), object.GetNamespace()} {
		if len(inserted) > 0 && !slices.ContainsFunc(inserted, func(secret string) bool { return holdsName(secret, name) }) {
			public = append(public, name)
		}
	}
	return public
}

// holdsName says whether a name stands in a text as a whole, and not by chance within a password.
func holdsName(text, name string) bool {
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return c <= ' ' || strings.ContainsRune(`"',{}[]`, c) }) {
		if word == name {
			return true
		}
	}
	return false
}
