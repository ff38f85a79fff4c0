package archive

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/provisionersdk"
)

// CheckUpload packs a folder as `coder templates push` does, and fails where that would.
func CheckUpload(dir string) error {
	if err := provisionersdk.Tar(io.Discard, slog.Logger{}, dir, provisionersdk.TemplateArchiveLimit); err != nil {
		return fmt.Errorf("`coder templates push` would refuse this folder: %w. Coder takes at most %d KiB, so remove what the template does not read, "+
			"and take large charts and modules from a repository", err, provisionersdk.TemplateArchiveLimit>>10)
	}
	return nil
}

// Hidden names the files and folders that a push leaves out for the dot that they begin with, apart from those that no template reads.
func Hidden(dir string) (names []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || !strings.HasPrefix(entry.Name(), ".") {
			return nil //nolint:nilerr // ReadDir reports what cannot be read.
		}
		if !slices.ContainsFunc([]string{".git", ".terraform", ".DS_Store", ".idea", ".vscode"}, func(tool string) bool { return strings.HasPrefix(entry.Name(), tool) }) {
			names = append(names, name)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return names
}
