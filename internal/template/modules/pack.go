package modules

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

// maxArchiveBytes is what Coder keeps of a template version's modules.
const maxArchiveBytes = 20 << 20

// Archive returns Coder's module_files: modules.json and the downloaded
// packages, always as the same bytes. It is nil when every module is local.
//
// Packages are kept whole, since a module may read any file of its own. If they
// do not fit, the largest are cut to their modules' folders and the files read
// so far, so Archive is best called after evaluation.
func (i *Installer) Archive() ([]byte, error) {
	records := i.records()
	var packages []*packed
	for _, r := range records {
		if r.root == modulesDir+"/"+r.Key {
			entries, err := i.list(r.root)
			if err != nil {
				return nil, fmt.Errorf("archive module %s: %w", r.Key, err)
			}
			packages = append(packages, &packed{key: r.Key, entries: entries})
		}
	}
	if len(packages) == 0 {
		return nil, nil
	}
	listing, err := json.Marshal(manifest{Modules: append([]record{{Dir: "."}}, records...)})
	if err != nil {
		return nil, err
	}
	last := entry{name: manifestPath, mode: 0o644, data: listing}
	if err := i.fit(packages, records, maxArchiveBytes-last.size()-2*tarBlock); err != nil {
		return nil, err
	}

	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, pkg := range append(packages, &packed{entries: []entry{last}}) {
		for _, e := range pkg.entries {
			if err := i.write(w, e); err != nil {
				return nil, fmt.Errorf("archive %s: %w", e.name, err)
			}
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

const tarBlock = 512

type packed struct {
	key     string
	entries []entry
}

type entry struct {
	name   string
	mode   fs.FileMode
	length int64
	link   string
	data   []byte // for an entry that is not in the installer's files
}

// size is an upper bound of the entry's bytes in a tar archive.
func (e entry) size() int64 {
	blocks := func(n int64) int64 { return (n + tarBlock - 1) / tarBlock * tarBlock }
	size := tarBlock + blocks(e.length+int64(len(e.data)))
	if names := e.name + e.link; len(names) >= 100 || strings.ContainsFunc(names, func(r rune) bool { return r > 127 }) {
		size += tarBlock + blocks(int64(len(names))+64) // an extended header
	}
	return size
}

func (p *packed) size() (total int64) {
	for _, e := range p.entries {
		total += e.size()
	}
	return total
}

// list walks a package. A link to a file counts as that file, because Coder's
// own readers of the archive drop links. One that leads nowhere is left out.
func (i *Installer) list(root string) ([]entry, error) {
	var entries []entry
	err := fs.WalkDir(i.files, root, func(name string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if found.IsDir() && found.Name() == ".git" {
			return fs.SkipDir
		}
		if stat, broken := i.files.Stat(name); broken == nil {
			e := entry{name: name, mode: stat.Mode(), length: stat.Size()}
			if stat.IsDir() && !found.IsDir() {
				e.link, err = i.files.ReadLink(name)
			}
			entries = append(entries, e)
		}
		return err
	})
	return entries, err
}

func (i *Installer) fit(packages []*packed, records []record, room int64) error {
	bySize := func(a, b *packed) int { return cmp.Compare(b.size(), a.size()) }
	fits := func() bool {
		size, count := int64(0), 3 // modules.json and its two folders
		for _, pkg := range packages {
			size, count = size+pkg.size(), count+len(pkg.entries)
		}
		return size <= room && count <= archive.MaxEntries
	}
	for _, pkg := range slices.SortedStableFunc(slices.Values(packages), bySize) {
		if fits() {
			return nil
		}
		if i.trim(pkg, records) {
			i.fetcher.log("Warning: to fit Coder's %d MiB for modules, module %s keeps of its package only its own folder and the files that it read",
				maxArchiveBytes>>20, pkg.key)
		}
	}
	if fits() {
		return nil
	}
	largest := slices.MinFunc(packages, bySize)
	return fmt.Errorf("the modules are together %w of %d MiB and %d files that is kept with a template version; "+
		"the largest is %s with %.1f MiB in %d files: make it smaller, or name only its folder with // in the source",
		archive.ErrLimit, maxArchiveBytes>>20, archive.MaxEntries, largest.key, float64(largest.size())/(1<<20), len(largest.entries))
}

// trim drops what no module is known to use, and tells whether there was any.
func (i *Installer) trim(pkg *packed, records []record) bool {
	before := len(pkg.entries)
	pkg.entries = slices.DeleteFunc(pkg.entries, func(e entry) bool {
		inModule := slices.ContainsFunc(records, func(r record) bool { return r.root != "." && within(r.Dir, e.name) })
		return !inModule && !e.mode.IsDir() && !i.files.WasRead(e.name)
	})
	return len(pkg.entries) < before
}

func (i *Installer) write(w *tar.Writer, e entry) error {
	header := &tar.Header{Name: e.name, Mode: int64(e.mode.Perm()), Uid: 1000, Gid: 1000}
	switch {
	case e.link != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, e.link
	case e.mode.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, e.name+"/"
	case e.data == nil:
		var err error
		if e.data, err = i.files.ReadFile(e.name); err != nil {
			return err
		}
	}
	header.Size = int64(len(e.data))
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err := w.Write(e.data)
	return err
}
