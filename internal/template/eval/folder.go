package eval

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// folder holds a module's parsed files. Without an error, each name has a source.
type folder struct {
	problems
	dir        string
	unreadable error
	// These list the files in the order in which they take effect.
	primary, overrides, tfvars []string
	sources                    map[string]*hcl.File
}

// sourceCount counts the source text of all modules. Its lock lets one file be
// parsed at a time, so that the memory a template needs does not depend on chance.
type sourceCount struct {
	sync.Mutex
	bytes int
}

func readFolder(ctx context.Context, files fs.FS, dir string, count *sourceCount) *folder {
	count.Lock()
	defer count.Unlock()
	f := &folder{dir: dir, sources: map[string]*hcl.File{}}
	f.unreadable = f.findFiles(files)
	for _, name := range slices.Concat(f.primary, f.overrides, f.tfvars) {
		start := hcl.Range{Filename: name, Start: hcl.InitialPos, End: hcl.InitialPos}
		if !f.alive(ctx, start) {
			break
		}
		text, err := fs.ReadFile(files, name)
		if err != nil {
			f.errorf(start, "Cannot read file", "%s.", err)
			continue
		}
		if count.bytes += min(len(text), syntax.MaxSource); count.bytes > budget.MaxSources {
			f.stopped(start, budget.Exceeded("its .tf files and those of its modules hold more than %d MiB", budget.MaxSources>>20))
			break
		}
		file, diags := syntax.ParseFile(ram.From(ctx), name, text)
		if f.add(diags); file != nil {
			f.sources[name] = file
		}
	}
	return f
}

func (f *folder) findFiles(files fs.FS) error {
	entries, err := fs.ReadDir(files, f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no folder %s", f.dir)
	}
	if err != nil {
		return err
	}
	var automatic []string
	for _, entry := range entries {
		name := path.Join(f.dir, entry.Name())
		switch base := strings.TrimSuffix(entry.Name(), ".json"); {
		case entry.IsDir() || strings.HasPrefix(base, "."):
		case base == "override.tf" || strings.HasSuffix(base, "_override.tf"):
			f.overrides = append(f.overrides, name)
		case strings.HasSuffix(base, ".tf"):
			f.primary = append(f.primary, name)
		case f.dir != ".": // Only the root module has variable files.
		case base == "terraform.tfvars":
			f.tfvars = append(f.tfvars, name)
		case strings.HasSuffix(base, ".auto.tfvars"):
			automatic = append(automatic, name)
		}
	}
	f.tfvars = append(f.tfvars, automatic...)
	if len(f.primary)+len(f.overrides) == 0 {
		return fmt.Errorf("the folder %q has no .tf or .tf.json file", f.dir)
	}
	return nil
}
