package kubeconfig_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/internal/cli/kubeconfig"
)

const coderURL = "https://a.example.com"

const theirs = `# Mine.
apiVersion: v1
kind: Config
current-context: work
future-field: kept
clusters:
- name: work # The office.
  cluster:
    certificate-authority: relative/ca.pem
    server: https://work.example.com
contexts:
- name: work
  context: {cluster: work, user: work}
users: null
`

func contextFor(t *testing.T, server string) kubeconfig.Context {
	return kubeconfig.Context{Workspace: fetch(t, unexposed()), Name: "ours", Command: []string{"provisionerd", kubeconfig.CredentialFlag, server}}
}

func merge(t *testing.T, c kubeconfig.Context, path string) error {
	_, err := c.Merge(t.Context(), path, nil)
	return err
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestMergeKeepsAllElse(t *testing.T) {
	dir := t.TempDir()
	target, path := filepath.Join(dir, "dotfile"), filepath.Join(dir, "config")
	require.NoError(t, os.WriteFile(target, []byte(theirs), 0o640))
	require.NoError(t, os.Symlink(target, path))
	c := contextFor(t, coderURL)
	require.NoError(t, merge(t, c, path))

	merged := read(t, target)
	for line := range strings.Lines(strings.TrimSuffix(theirs, "users: null\n")) {
		require.Contains(t, merged, line)
	}
	require.NotContains(t, merged, "hunter2")
	stat, err := os.Stat(target)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o640), stat.Mode())

	require.NoError(t, os.WriteFile(target, []byte(strings.Replace(merged, "    user: ours\n", "    user: ours\n    namespace: mine\n", 1)), 0o600))
	c.Tunnel = "127.0.0.1:20001"
	require.NoError(t, merge(t, c, path))
	config, err := clientcmd.LoadFromFile(target)
	require.NoError(t, err)
	require.Equal(t, "work", config.CurrentContext)
	require.Len(t, config.Clusters, 2)
	require.Equal(t, "mine", config.Contexts["ours"].Namespace)
	require.Equal(t, "https://127.0.0.1:20001", config.Clusters["ours"].Server)
	require.Equal(t, "kubernetes.default.svc", config.Clusters["ours"].TLSServerName)
	require.Equal(t, "CA", string(config.Clusters["ours"].CertificateAuthorityData))
	require.Equal(t, c.Command[1:], config.AuthInfos["ours"].Exec.Args)
}

func TestMergeIntoFilesAsPeopleSaveThem(t *testing.T) {
	const second = "---\n# The lab.\napiVersion: v1\nkind: Config\ncurrent-context: lab\n"
	for name, c := range map[string]struct {
		text, current string
		kept          []string
	}{
		"empty":                  {"", "ours", nil},
		"JSON":                   {`{"apiVersion": "v1", "kind": "Config", "clusters": [], "current-context": ""}`, "ours", nil},
		"only comments":          {"# Ask Kim.\n\n# Then log in.", "ours", []string{"# Ask Kim.\n", "# Then log in.\n"}},
		"a marker and a comment": {"---\n# Ask Kim.\n", "ours", []string{"# Ask Kim.\n"}},
		"comments on empty values": {
			"apiVersion: v1\nkind: Config\nclusters: [] # One.\nusers: null # Two.\ncontexts: # Three.\ncurrent-context: \"\" # Four.\n",
			"ours", []string{"# One.", "# Two.", "# Three.", "# Four."},
		},
		"two documents":    {theirs + second, "work", []string{"https://work.example.com", second}},
		"saved on Windows": {"\ufeff" + strings.ReplaceAll("# First.\n"+theirs, "\n", "\r\n"), "work", []string{"# First.\r\n# Mine.\r\n", "users:\r\n"}},
		"an alias in an entry": {
			"apiVersion: v1\nkind: Config\nclusters:\n- {name: a, cluster: &both {server: 'https://a'}}\n- {name: b, cluster: *both}\n",
			"ours", []string{"&both", "*both"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := fileWith(t, c.text)
			require.NoError(t, merge(t, contextFor(t, coderURL), path))
			config, err := clientcmd.LoadFromFile(path)
			require.NoError(t, err)
			require.NoError(t, clientcmd.ConfirmUsable(*config, "ours"))
			require.Equal(t, c.current, config.CurrentContext)
			merged := read(t, path)
			for _, text := range c.kept {
				require.Contains(t, merged, text)
			}
			require.NoError(t, merge(t, contextFor(t, coderURL), path))
			require.Equal(t, merged, read(t, path), "a second merge changes nothing")
		})
	}
}

func TestARenewalKeepsWhatItsOwnerAdded(t *testing.T) {
	c, path := contextFor(t, coderURL), fileWith(t, "")
	c.Tunnel = "127.0.0.1:20001"
	require.NoError(t, merge(t, c, path))
	added := strings.NewReplacer(
		"    server:", "    proxy-url: http://proxy # At home.\n    server:",
		"env: null", "env: [{name: CODER_HEADER, value: a=b}]",
	).Replace(read(t, path))
	require.NoError(t, os.WriteFile(path, []byte(added), 0o600))

	c.Tunnel = ""
	require.NoError(t, merge(t, c, path))
	config, err := clientcmd.LoadFromFile(path)
	require.NoError(t, err)
	require.Contains(t, config.Clusters["ours"].Server, workspaceID)
	require.Empty(t, config.Clusters["ours"].TLSServerName)
	require.Contains(t, read(t, path), "proxy-url: http://proxy # At home.")
	require.Len(t, config.AuthInfos["ours"].Exec.Env, 1)
}

func TestMergeWithSeveralFilesInKubeconfig(t *testing.T) {
	const blank = "apiVersion: v1\nkind: Config\n"
	c := contextFor(t, coderURL)
	earlier, err := c.YAML()
	require.NoError(t, err)
	for name, tc := range map[string]struct {
		// An empty text stands for a file that does not exist.
		texts   [2]string
		file    bool
		changed int
		current string
	}{
		"the second has the current context": {[2]string{blank, theirs}, false, 0, "work"},
		"the same, with --file":              {[2]string{blank, theirs}, true, 0, "work"},
		"only the second exists":             {[2]string{"", theirs}, false, 1, "work"},
		"neither exists":                     {[2]string{"", ""}, false, 1, "ours"},
		"the second has an earlier merge":    {[2]string{theirs, string(earlier)}, false, 1, "work"},
	} {
		t.Run(name, func(t *testing.T) {
			search := []string{filepath.Join(t.TempDir(), ".kube", "a"), filepath.Join(t.TempDir(), ".kube", "b")}
			for i, text := range tc.texts {
				if text != "" {
					search[i] = fileWith(t, text)
				}
			}
			file := ""
			if tc.file {
				file = search[0]
			}
			path, err := c.Merge(t.Context(), file, search)
			require.NoError(t, err)
			require.Equal(t, search[tc.changed], path)
			other, _ := os.ReadFile(search[1-tc.changed])
			require.Equal(t, tc.texts[1-tc.changed], string(other))
			config, err := (&clientcmd.ClientConfigLoadingRules{Precedence: search}).Load()
			require.NoError(t, err)
			require.Equal(t, tc.current, config.CurrentContext)
			require.NoError(t, clientcmd.ConfirmUsable(*config, "ours"))
		})
	}

	first := fileWith(t, blank)
	_, err = c.Merge(t.Context(), "", []string{first, fileWith(t, strings.ReplaceAll(theirs, "work", "ours"))})
	require.ErrorContains(t, err, "choose another with --context", "an entry in the first file would hide the second's")
	require.Equal(t, blank, read(t, first))
}

func TestMergeThroughADanglingLink(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "config")
	require.NoError(t, os.Symlink(filepath.Join("dotfiles", "kube"), link))
	require.NoError(t, merge(t, contextFor(t, coderURL), link))
	target, err := os.Readlink(link)
	require.NoError(t, err)
	require.Contains(t, read(t, filepath.Join(dir, target)), "name: ours")
}

func TestMergesAtOnceWaitForTheLock(t *testing.T) {
	path, c := fileWith(t, theirs), contextFor(t, coderURL)
	var merges errgroup.Group
	for i := range 20 {
		each := c
		each.Name = fmt.Sprint("ours-", i)
		merges.Go(func() error { return merge(t, each, path) })
	}
	require.NoError(t, merges.Wait())
	config, err := clientcmd.LoadFromFile(path)
	require.NoError(t, err)
	require.Len(t, config.Contexts, 21)
	left, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, left, 1, "no lock or draft remains")
}

func TestARefusedMergeChangesNothing(t *testing.T) {
	other, err := contextFor(t, "https://b.example.com").YAML()
	require.NoError(t, err)
	c := contextFor(t, coderURL)
	const head, list = "apiVersion: v1\nkind: Config\n", "[{name: a, cluster: {server: 'https://a'}}]"
	for text, want := range map[string]string{
		"clusters: [": "not a valid kubeconfig",
		strings.ReplaceAll(theirs, "work", "ours"): "choose another with --context",
		string(other): "choose another with --context",
		head + "shared: &all " + list + "\nclusters: *all\n":       "YAML aliases",
		head + "clusters: &all " + list + "\nspare: *all\n":        "YAML aliases",
		head + "base: &base {clusters: " + list + "}\n<<: *base\n": "YAML aliases",
	} {
		path := fileWith(t, text)
		require.ErrorContains(t, merge(t, c, path), want)
		require.Equal(t, text, read(t, path))
	}

	for want, prepare := range map[string]func(path string) error{
		"another program is changing": func(path string) error { return os.WriteFile(path+".lock", nil, 0o600) },
		"read-only":                   func(path string) error { return os.Chmod(path, 0o400) },
	} {
		path := fileWith(t, theirs)
		require.NoError(t, prepare(path))
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err := c.Merge(ctx, path, nil)
		cancel()
		require.ErrorContains(t, err, want)
		require.Equal(t, theirs, read(t, path))
	}
}
