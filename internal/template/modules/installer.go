// Package modules finds the modules that a template calls: in the template, in
// the files that Coder kept from its import, in a registry or in git.
package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

const (
	modulesDir   = ".terraform/modules"
	manifestPath = modulesDir + "/modules.json"

	defaultTimeout = 2 * time.Minute
)

// Options says how an Installer reaches the network. The zero value works.
type Options struct {
	// Log receives a line for each download and each warning, one at a time.
	Log func(string)
	// Environ is where credentials are found: TF_TOKEN_*, HOME, NETRC,
	// SSH_AUTH_SOCK and SSH_KNOWN_HOSTS.
	Environ []string
	// Client lends its transport to every HTTP request.
	Client *http.Client
	// Timeout bounds the download of one module. The default is two minutes.
	Timeout time.Duration
}

// An Installer serves one job. It is safe for concurrent use.
type Installer struct {
	files    *archive.Files
	fetcher  *fetcher
	timeout  time.Duration
	previous map[string]record

	mu        sync.Mutex
	installed map[string]record
}

type manifest struct{ Modules []record }

// record is an entry of modules.json.
type record struct {
	Key     string
	Source  string
	Version string `json:",omitempty"`
	Dir     string

	// root is the folder of the package that holds Dir, or "." for the template.
	root string
}

// NewInstaller returns an installer that adds modules to files. It prefers to a
// download those in cached, Coder's module_files, or with none given those that
// files already has under .terraform/modules.
func NewInstaller(files *archive.Files, cached []byte, opts Options) (*Installer, error) {
	if len(cached) > 0 {
		if err := mountCached(files, cached); err != nil {
			return nil, fmt.Errorf("read the module files kept with this template version (push it again to renew them): %w", err)
		}
	}
	previous, err := readManifest(files)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", manifestPath, err)
	}
	return &Installer{
		files:     files,
		fetcher:   newFetcher(opts),
		timeout:   cmp.Or(opts.Timeout, defaultTimeout),
		previous:  previous,
		installed: map[string]record{},
	}, nil
}

func mountCached(files *archive.Files, cached []byte) error {
	kept, err := archive.Read(cached)
	if err != nil {
		return err
	}
	if kept, err = kept.Folder(modulesDir); err != nil {
		return err
	}
	return files.Mount(modulesDir, kept)
}

func readManifest(files *archive.Files) (map[string]record, error) {
	data, err := files.ReadFile(manifestPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var m manifest
	if err := (document.Reader{}).JSON(data, &m); err != nil {
		return nil, err
	}
	records := map[string]record{}
	for _, r := range m.Modules {
		records[r.Key] = r
	}
	return records, nil
}

// Resolve returns the folder, inside the installer's files, of a called module.
// A call must be resolved before the calls that its module makes.
func (i *Installer) Resolve(ctx context.Context, call eval.ModuleCall) (string, error) {
	if call.Key == "" || call.Key[0] == '.' || strings.ContainsAny(call.Key, `/\`) || call.Key == path.Base(manifestPath) {
		return "", fmt.Errorf("a module cannot be named %q; rename it", call.Key)
	}
	src, err := parseSource(call.Source)
	if err != nil {
		return "", err
	}
	if call.Version != "" && src.registry == nil {
		return "", errors.New("only a registry module takes a version; remove it, and for git pin with ?ref= in the source")
	}

	rec := record{Key: call.Key, Source: src.String()}
	if src.local != "" {
		err = i.findLocal(&rec, call.ParentDir, src.local)
	} else {
		err = i.install(ctx, &rec, src, call.Version)
	}
	if err != nil {
		return "", err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.installed[call.Key] = rec
	return rec.Dir, nil
}

func (i *Installer) findLocal(rec *record, parentDir, local string) error {
	rec.root, rec.Dir = ".", path.Join(parentDir, local)
	if dot := strings.LastIndex(rec.Key, "."); dot >= 0 {
		i.mu.Lock()
		rec.root = cmp.Or(i.installed[rec.Key[:dot]].root, ".")
		i.mu.Unlock()
	}
	switch {
	case within(rec.root, rec.Dir):
		return i.checkFolder(rec.Dir)
	case rec.root == ".":
		return fmt.Errorf("%s leads outside the template, and only the template's folder is pushed; move the module into it", rec.Source)
	}
	return fmt.Errorf("%s leads outside the package of the module that calls it; "+
		"name the whole package in that module's source, and its folder after //", rec.Source)
}

func (i *Installer) checkFolder(dir string) error {
	stat, err := i.files.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no folder %s; check the source's path", dir)
	case err == nil && !stat.IsDir():
		return fmt.Errorf("%s is a file, and a module is a folder", dir)
	}
	return err
}

func (i *Installer) install(ctx context.Context, rec *record, src source, versionText string) error {
	rec.root = path.Join(modulesDir, rec.Key)
	wanted, err := parseConstraint(versionText)
	if err != nil {
		return err
	}
	if old, ok := i.previous[rec.Key]; ok && old.answers(src, wanted) {
		if dir := path.Clean(old.Dir); within(rec.root, dir) && i.checkFolder(dir) == nil {
			rec.Version, rec.Dir = old.Version, dir
			return i.confine(rec.root)
		}
		// Coder's Terraform provisioner lists modules that it left out for their size.
		if wanted, err = parseConstraint(old.Version); err != nil {
			return err
		}
	}

	ctx, cancel := ram.WithTimeout(ctx, i.timeout, fmt.Errorf("the download took longer than %s", i.timeout))
	defer cancel()
	pkg, err := i.fetcher.fetch(ctx, rec.Key, src, wanted)
	if err != nil {
		return fmt.Errorf("download %s: %w", src, cmp.Or(context.Cause(ctx), err))
	}
	rec.Version, rec.Dir = pkg.version, path.Join(rec.root, pkg.dir)
	return i.files.Mount(rec.root, pkg.files)
}

// confine keeps the links of a package that was already there inside it.
func (i *Installer) confine(root string) error {
	pkg, err := i.files.Folder(root)
	if err != nil {
		return err
	}
	return i.files.Mount(root, pkg)
}

// answers tells whether the record was made for this source and constraint.
func (r record) answers(src source, wanted constraint) bool {
	recorded, err := parseSource(r.Source)
	if err != nil || recorded.String() != src.String() {
		return false
	}
	if src.registry == nil {
		return true
	}
	_, err = wanted.pick([]string{r.Version})
	return err == nil
}

// Modules lists the resolved calls by key, local ones too, as Coder records them.
func (i *Installer) Modules() []*proto.Module {
	var modules []*proto.Module
	for _, r := range i.records() {
		modules = append(modules, &proto.Module{Key: r.Key, Source: r.Source, Version: r.Version})
	}
	return modules
}

func (i *Installer) records() []record {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.SortedFunc(maps.Values(i.installed), func(a, b record) int { return strings.Compare(a.Key, b.Key) })
}
