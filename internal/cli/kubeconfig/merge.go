package kubeconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
)

// CredentialFlag is the argument by which Merge knows a Context's command. The
// one after it is the Coder server.
const CredentialFlag = "--credential"

// Merge adds the context to a kubeconfig, or renews it there, and returns that
// file's path. It is the given path, or if that is empty one of search: the files
// that kubectl reads, in order. The context becomes the current one only if kubectl has none.
func (c Context) Merge(ctx context.Context, path string, search []string) (string, error) {
	search = slices.DeleteFunc(slices.Clone(search), func(name string) bool { return name == "" })
	if path != "" && !slices.ContainsFunc(search, func(name string) bool { return sameFile(name, path) }) {
		search = []string{path}
	}
	if len(search) == 0 {
		return "", errors.New("KUBECONFIG names no file; choose one with --file")
	}

	var firstExisting, holder string
	hasCurrent := false
	for _, name := range search {
		config, err := load(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = c.checkName(config)
		}
		if err != nil {
			return "", fmt.Errorf("%s is left as it was: %w", name, err)
		}
		firstExisting, hasCurrent = cmp.Or(firstExisting, name), hasCurrent || config.CurrentContext != ""
		if config.AuthInfos[c.Name] != nil {
			holder = cmp.Or(holder, name)
		}
	}
	// As with `kubectl config`, an entry is changed where it is, and a new one goes
	// into the first file that exists, or else the last.
	path = cmp.Or(path, holder, firstExisting, search[len(search)-1])
	return path, updateFile(ctx, path, func(text []byte) ([]byte, error) { return c.mergeInto(text, !hasCurrent) })
}

func load(path string) (*api.Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(text)
}

func parse(text []byte) (*api.Config, error) {
	config, err := clientcmd.Load(text)
	if err != nil {
		return nil, fmt.Errorf("it is not a valid kubeconfig: %w", err)
	}
	return config, nil
}

func (c Context) mergeInto(text []byte, mayBecomeCurrent bool) ([]byte, error) {
	// Another program may have written the file before this one got the lock.
	existing, err := parse(text)
	if err != nil {
		return nil, err
	}
	if err := c.checkName(existing); err != nil {
		return nil, err
	}
	own, err := c.YAML()
	if err != nil {
		return nil, err
	}
	return edit{name: c.Name, own: own, setCurrent: mayBecomeCurrent && existing.CurrentContext == ""}.apply(text)
}

// checkName refuses a name that is in use, other than by an earlier merge from
// the same Coder server.
func (c Context) checkName(existing *api.Config) error {
	taken := existing.Clusters[c.Name] != nil || existing.Contexts[c.Name] != nil
	if user := existing.AuthInfos[c.Name]; user != nil {
		taken = user.Exec == nil || !client.SameServer(serverIn(user.Exec.Args), serverIn(c.Command))
	}
	if taken {
		return fmt.Errorf("the name %s is taken by something else; choose another with --context", c.Name)
	}
	return nil
}

func serverIn(args []string) string {
	if i := slices.Index(args, CredentialFlag); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}
