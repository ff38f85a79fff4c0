package kubeconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/natefinch/atomic"
	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// CredentialFlag is the argument by which Merge knows a Context's command. The
// one after it is the Coder server.
const CredentialFlag = "--credential"

// Merge adds the context to the kubeconfig at path, or renews it there. The
// file is replaced in one step. The current context is set only if it has none.
func (c Context) Merge(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// kubectl takes the same lock.
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another program is changing %s; try again, or if none is, remove %[1]s.lock", path)
	}
	if err != nil {
		return err
	}
	_ = lock.Close()
	defer os.Remove(lock.Name())

	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if text, err = c.mergeInto(text); err != nil {
		return fmt.Errorf("%s is left as it was: %w", path, err)
	}
	return atomic.WriteFile(path, bytes.NewReader(text))
}

// mergeInto edits the YAML tree, as client-go would drop comments and any
// field that is newer than itself.
func (c Context) mergeInto(text []byte) ([]byte, error) {
	existing, err := clientcmd.Load(text)
	if err != nil {
		return nil, fmt.Errorf("it is not a valid kubeconfig: %w", err)
	}
	if c.collides(existing) {
		return nil, fmt.Errorf("the name %s is taken by something else; choose another with --context", c.Name)
	}
	own, err := c.YAML()
	if err != nil {
		return nil, err
	}
	var document, added yaml.Node
	if err := errors.Join(yaml.Unmarshal(text, &document), yaml.Unmarshal(own, &added)); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return own, nil
	}

	root, from := document.Content[0], added.Content[0]
	root.Style = 0 // What starts with a brace is read as JSON, which the result is not.
	for _, key := range []string{"clusters", "contexts", "users"} {
		c.putEntry(field(root, key), field(from, key))
	}
	if existing.CurrentContext == "" {
		*field(root, "current-context") = *field(from, "current-context")
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(&document), encoder.Close()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// collides tells whether the name is in use, other than by an earlier merge
// from the same Coder server.
func (c Context) collides(existing *api.Config) bool {
	user := existing.AuthInfos[c.Name]
	if user == nil {
		return existing.Clusters[c.Name] != nil || existing.Contexts[c.Name] != nil
	}
	return user.Exec == nil || !sameServer(serverIn(user.Exec.Args), serverIn(c.Command))
}

func serverIn(args []string) string {
	if i := slices.Index(args, CredentialFlag); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

// putEntry puts the one entry of from into list. An earlier context is kept, as
// its owner may have given it a namespace.
func (c Context) putEntry(list, from *yaml.Node) {
	if list.Kind != yaml.SequenceNode || len(list.Content) == 0 {
		*list = *from
		return
	}
	for i, entry := range list.Content {
		var old struct {
			Name    string
			Context *struct{}
		}
		if entry.Decode(&old) == nil && old.Name == c.Name {
			if old.Context == nil {
				list.Content[i] = from.Content[0]
			}
			return
		}
	}
	list.Content = append(list.Content, from.Content[0])
}

// field returns the value of a mapping's key, which it adds if need be.
func field(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	value := &yaml.Node{}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}
