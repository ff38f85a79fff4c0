package dropin

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/natefinch/atomic"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

// What one command leaves for the next, in the folder that Coder makes for the
// job and removes after it.
const (
	modulesDir = ".terraform/modules"
	// unloadableFile holds the reason why init could not load the template.
	unloadableFile = ".terraform/provisionerd/unloadable.txt"
)

// writePrivate replaces a file in one step. A new one is for its owner alone.
func writePrivate(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomic.WriteFile(path, bytes.NewReader(content))
}

// writeModules leaves the modules where Coder collects them after init.
func writeModules(loaded *proto.InitComplete) error {
	root, err := os.OpenRoot(".")
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.RemoveAll(modulesDir); err != nil {
		return err
	}

	if len(loaded.GetModuleFiles()) > 0 {
		files, err := archive.Read(loaded.GetModuleFiles())
		if err == nil {
			files, err = files.Folder(modulesDir)
		}
		if err != nil {
			return err
		}
		return os.CopyFS(modulesDir, files)
	}
	// Local modules are only listed. Coder needs of Dir that it exists.
	type record struct{ Key, Source, Dir string }
	var manifest struct{ Modules []record }
	for _, module := range loaded.GetModules() {
		manifest.Modules = append(manifest.Modules, record{Key: module.GetKey(), Source: module.GetSource(), Dir: "."})
	}
	text, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	return writePrivate(modulesDir+"/modules.json", text)
}
