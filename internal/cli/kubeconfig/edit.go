package kubeconfig

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const currentContext = "current-context"

// entryLists are the keys of a kubeconfig's lists of named entries.
func entryLists() []string { return []string{"clusters", "contexts", "users"} }

// An edit puts one cluster, context and user into the text of a kubeconfig. It
// works on the YAML tree, as client-go would drop comments and any field that is
// newer than itself.
type edit struct {
	name string
	// own is a kubeconfig with only those entries.
	own        []byte
	setCurrent bool
}

var errUnsafeEdit = errors.New("the context cannot be added without changing something else in it, as happens with YAML aliases; " +
	"merge into another file with --file, and add that file to KUBECONFIG")

func (e edit) apply(text []byte) ([]byte, error) {
	// The YAML library puts blank lines between comments that end in CRLF.
	if crlf := []byte("\r\n"); bytes.Contains(text, crlf) {
		edited, err := e.apply(bytes.ReplaceAll(text, crlf, []byte("\n")))
		return bytes.ReplaceAll(edited, []byte("\n"), crlf), err
	}
	documents, err := decodeAll(text)
	if err != nil {
		return nil, err
	}
	source := text
	if len(documents) == 0 || len(documents) == 1 && documents[0].Content[0].Kind != yaml.MappingNode {
		// The library keeps no comments that stand alone, so they get something to stand above.
		source = bytes.TrimLeft(slices.Concat(bytes.TrimRight(text, "\n"), []byte("\napiVersion: v1\nkind: Config\n")), "\n")
		if documents, err = decodeAll(source); err != nil {
			return nil, errUnsafeEdit
		}
	}
	own, err := decodeAll(e.own)
	if err != nil {
		return nil, err
	}
	// kubectl reads only the first document. The others are written back as they are.
	if documents[0].Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("its first YAML document is empty, and kubectl reads no other; remove the --- after it")
	}
	e.putEntries(documents[0].Content[0], own[0].Content[0])
	edited, err := encodeAll(documents)
	if err != nil {
		return nil, err
	}
	if !e.keepsTheRest(source, edited) {
		return nil, errUnsafeEdit
	}
	return edited, nil
}

func (e edit) putEntries(root, own *yaml.Node) {
	root.Style = 0 // What starts with a brace is read as JSON, which the result is not.
	for _, key := range entryLists() {
		list, entry := field(root, key), field(own, key).Content[0]
		if list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
			replace(list, field(own, key))
			continue
		}
		switch i := slices.IndexFunc(list.Content, e.isOwn); {
		case i < 0:
			list.Content = append(list.Content, entry)
		case key == "clusters":
			// Only a tunnel needs this key, so an earlier merge may have left it.
			removeField(field(list.Content[i], "cluster"), "tls-server-name")
			overlay(list.Content[i], entry)
		case key == "users":
			overlay(list.Content[i], entry)
		default: // An earlier context stays, as its owner may have given it a namespace.
		}
	}
	if e.setCurrent {
		replace(field(root, currentContext), field(own, currentContext))
	}
}

func (e edit) isOwn(entry *yaml.Node) bool {
	var named struct{ Name string }
	return entry.Decode(&named) == nil && named.Name == e.name
}

// keepsTheRest checks the result of an edit: apart from the edit's own entries,
// both texts must hold the same values, and no comment may be lost.
func (e edit) keepsTheRest(before, after []byte) bool {
	was, errBefore := e.rest(before)
	is, errAfter := e.rest(after)
	if errBefore != nil || errAfter != nil || !reflect.DeepEqual(was, is) {
		return false
	}
	documents, _ := decodeAll(before) // rest has read it.
	for line := range strings.Lines(string(before) + "\n" + lineComments(documents)) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") && !bytes.Contains(after, []byte(line)) {
			return false
		}
	}
	return true
}

// rest returns the values of a text's documents, without what the edit may change.
func (e edit) rest(text []byte) ([]any, error) {
	documents, err := decodeAll(text)
	if err != nil {
		return nil, err
	}
	values := make([]any, len(documents))
	for i, document := range documents {
		if err := document.Decode(&values[i]); err != nil {
			return nil, err
		}
	}
	config, ok := values[0].(map[string]any)
	if !ok {
		return nil, errUnsafeEdit
	}
	for _, key := range entryLists() {
		entries, _ := config[key].([]any)
		config[key] = slices.DeleteFunc(append([]any{}, entries...), func(entry any) bool {
			fields, _ := entry.(map[string]any)
			return fields["name"] == e.name
		})
	}
	if e.setCurrent {
		delete(config, currentContext)
	}
	return values, nil
}

// lineComments returns the comments that follow a value, each on a line.
func lineComments(nodes []*yaml.Node) string {
	var comments strings.Builder
	for _, node := range nodes {
		comments.WriteString(node.LineComment + "\n" + lineComments(node.Content))
	}
	return comments.String()
}

func decodeAll(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

func encodeAll(documents []*yaml.Node) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return text.Bytes(), err
}

// field returns the value of a mapping's key, which it adds if need be.
func field(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[len(pair)-1]
		}
	}
	value := &yaml.Node{}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}

func removeField(mapping *yaml.Node, key string) {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
			return
		}
	}
}

// overlay sets in old what is set in update. What the file's owner added to an
// entry, such as a proxy-url, stays.
func overlay(old, update *yaml.Node) {
	if old.Kind != yaml.MappingNode || update.Kind != yaml.MappingNode {
		replace(old, update)
		return
	}
	for pair := range slices.Chunk(update.Content, 2) {
		if pair[1].ShortTag() != "!!null" {
			overlay(field(old, pair[0].Value), pair[1])
		}
	}
}

// replace changes a value, and keeps its comments.
func replace(old, update *yaml.Node) {
	head, line, foot := old.HeadComment, old.LineComment, old.FootComment
	*old = *update
	old.HeadComment, old.LineComment, old.FootComment = head, line, foot
	if old.Kind == yaml.SequenceNode && len(old.Content) > 0 {
		// A list of several lines has no place for a comment after it.
		old.Content[0].HeadComment, old.LineComment = cmp.Or(line, old.Content[0].HeadComment), ""
	}
}
