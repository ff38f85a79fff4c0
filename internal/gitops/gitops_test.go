package gitops

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

type files = map[string]string

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {path: \"https://example.com\"}\n"
}

func names(t *testing.T, contents files, root string) ([]string, error) {
	tree := fstest.MapFS{}
	for name, content := range contents {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	objects, err := Objects(t.Context(), tree, root)
	var found []string
	for _, object := range objects {
		found = append(found, object.GetName())
	}
	return found, err
}

func TestWhatAPathHolds(t *testing.T) {
	repository := files{
		"plain/a.yaml": configMap("a"), "plain/deep/b.yml": configMap("b"), "plain/README.md": "text", "plain/.github/ci.yaml": "on: push",
		"base/kustomization.yaml": "resources: [a+b.yaml]", "base/a+b.yaml": configMap("c"),
		"overlay/kustomization.yaml": "\ufeffresources: [../base]\r\nnamePrefix: dev-\r\n",
		"escape/kustomization.yaml":  "resources: [../../../etc/hostname]",
		"broken/a.yaml":              "kind: [", "empty/README.md": "",
	}
	for root, want := range map[string][]string{"plain": {"a", "b"}, "plain/a.yaml": {"a"}, "overlay": {"dev-c"}} {
		got, err := names(t, repository, root)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for root, want := range map[string]string{
		".": "base has a Kustomization", "absent": "does not exist", "broken": "broken/a.yaml: document 1", "empty": "holds no", "escape": "does not exist",
	} {
		_, err := names(t, repository, root)
		require.ErrorContains(t, err, want, root)
	}
}

func TestAKustomizationFetchesNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was requested", r.URL) }))
	defer server.Close()
	const plugin = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: a}\npath: URL/a.yaml\n"
	for _, kustomization := range []string{
		"resources: [URL/a.yaml]",
		"Resources: [URL/a.yaml]",
		"resources: [nested]",
		"components: ['git::URL/a/b']",
		"patches: [{path: URL/a.yaml}]",
		"configMapGenerator: [{name: a, files: [key=URL/a]}]",
		"transformers: [plugin.yaml]",
		"transformers:\n- |\n  " + strings.ReplaceAll(plugin, "\n", "\n  "),
	} {
		repository := files{"kustomization.yaml": kustomization, "nested/kustomization.yaml": "bases: [URL/a/b]", "plugin.yaml": plugin}
		for name, content := range repository {
			repository[name] = strings.ReplaceAll(content, "URL", server.URL)
		}
		_, err := names(t, repository, ".")
		require.ErrorContains(t, err, "can use only its own repository", kustomization)
	}
}
