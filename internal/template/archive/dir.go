package archive

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// ReadDir reads what `coder templates push` sends of a folder: nothing hidden
// but the lock file, and no state. The top folder's variable files are kept,
// because the push sends their values beside the archive.
func ReadDir(dir string) (*Files, error) {
	return readDir(dir, func(name string) bool {
		base := path.Base(name)
		switch {
		case strings.HasPrefix(base, ".") && base != ".terraform.lock.hcl", strings.Contains(name, ".tfstate"):
			return false
		case strings.HasSuffix(name, ".auto.tfvars"), strings.HasSuffix(name, ".auto.tfvars.json"):
			return name == base
		}
		return true
	})
}

// ReadWorkDir reads a folder in which Terraform runs, with its hidden files and
// installed modules, but without providers, state, plans and git's own data.
func ReadWorkDir(dir string) (*Files, error) {
	return readDir(dir, func(name string) bool {
		switch parent, base := path.Split(name); parent {
		case ".terraform/":
			return base == "modules"
		case "":
			return base != ".git" && !strings.Contains(base, ".tfstate") && path.Ext(base) != ".tfplan"
		default:
			return base != ".git"
		}
	})
}

func readDir(dir string, keep func(name string) bool) (*Files, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()

	files := New()
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case !keep(name) && entry.IsDir():
			return fs.SkipDir
		case !keep(name):
			return nil
		case entry.IsDir():
			return files.Mkdir(name)
		case entry.Type()&fs.ModeSymlink != 0:
			target, err := root.Readlink(name)
			if err != nil {
				return err
			}
			return files.Symlink(name, filepath.ToSlash(target))
		case entry.Type().IsRegular():
			return files.addFromDisk(root, name)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", dir, err)
	}
	return files, nil
}

func (f *Files) addFromDisk(root *os.Root, name string) error {
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return err
	}
	return f.Copy(name, file, stat.Size(), stat.Mode())
}

// ReadFS reads a template that the program embeds.
func ReadFS(folder fs.FS) (*Files, error) {
	files := New()
	return files, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		return cmp.Or(err, files.WriteFile(name, data, 0o644))
	})
}
