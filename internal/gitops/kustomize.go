package gitops

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// maxReads stops bases that include each other many times over.
const maxReads = 10_000

// building lets one build run at a time: kustomize (5.8) keeps its schema in globals.
var building sync.Mutex

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

func hasKustomization(files fs.FS, dir string) bool {
	entries, _ := fs.ReadDir(files, dir) // The caller meets the error again.
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return isKustomization(entry.Name()) })
}

func kustomize(ctx context.Context, files fs.FS, dir string) ([]*unstructured.Unstructured, error) {
	building.Lock()
	defer building.Unlock()
	tree := &tree{FileSystem: filesys.MakeEmptyDirInMemory(), files: files, stopped: ctx.Err}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(tree, path.Join("/", dir))
	// kustomize takes a file that it cannot read for a missing one.
	if err := cmp.Or(tree.refusal, err); err != nil {
		return nil, err
	}
	text, err := built.AsYaml()
	if err != nil {
		return nil, err
	}
	return workspace.ParseObjects(string(text))
}

// tree shows kustomize a repository. It has no switch against running git or
// downloading, so tree withholds every file that would make it.
type tree struct {
	filesys.FileSystem
	files   fs.FS
	stopped func() error
	reads   int
	refusal error
}

func relative(name string) string { return cmp.Or(path.Join("/", filepath.ToSlash(name))[1:], ".") }

func (t *tree) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	info, err := fs.Stat(t.files, relative(name))
	if name = path.Join("/", relative(name)); err != nil || info.IsDir() {
		return filesys.ConfirmedDir(name), "", err
	}
	return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
}

func (t *tree) ReadFile(name string) ([]byte, error) {
	data, err := fs.ReadFile(t.files, relative(name))
	if t.reads++; t.reads > maxReads {
		t.refusal = fmt.Errorf("the Kustomization reads more than %d files", maxReads)
	}
	if address := findRemote(data, isKustomization(name)); address != "" {
		t.refusal = fmt.Errorf("%s refers to %.100q, and a Kustomization can use only its own repository", relative(name), address)
	}
	if t.refusal = cmp.Or(t.refusal, t.stopped()); t.refusal != nil {
		return nil, t.refusal
	}
	return data, err
}

var (
	// remote matches what kustomize would fetch, also after a generator's "key=".
	remote = regexp.MustCompile(`(?i)(^|=)(git::|github\.com[:/]|[a-z][a-z0-9+.-]*://|[a-z][a-z0-9-]*@)`)
	// loaded matches the fields that name a file, in a Kustomization or a plugin's configuration.
	loaded = regexp.MustCompile(`(?i)^(resources|bases|components|crds|configurations|generators|transformers|validators|patchesStrategicMerge|paths?|files|envs?|targetFilePath)$`)
)

// findRemote returns the first address that a file would have kustomize fetch.
func findRemote(data []byte, kustomization bool) string {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document any
		if decoder.Decode(&document) != nil {
			return ""
		}
		if address := searchRemote(document, kustomization, false); address != "" {
			return address
		}
	}
}

// searchRemote looks through configuration, and through ordinary objects for a plugin's.
func searchRemote(node any, configuration, file bool) (address string) {
	switch node := node.(type) {
	case map[string]any:
		version, _ := node["apiVersion"].(string)
		for key, value := range node {
			address = cmp.Or(address, searchRemote(value, configuration || version == konfig.BuiltinPluginApiVersion, loaded.MatchString(key)))
		}
	case []any:
		for _, value := range node {
			address = cmp.Or(address, searchRemote(value, configuration, file))
		}
	case string:
		switch {
		case !configuration || !file:
		case strings.Contains(node, "apiVersion"):
			return findRemote([]byte(node), false) // A patch or a plugin, written in place.
		case remote.MatchString(node):
			return node
		}
	}
	return address
}
