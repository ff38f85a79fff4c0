package transfer

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/klauspost/compress/gzip"
)

// Replacement puts the files of a tar.gz in the place of a volume's own, while programs use the volume.
//
// New files are unpacked in a staging folder, and each is then renamed over its predecessor. Folders that stay are
// never moved, and what the new files lack is deleted. So wherever a replacement ends, each file is the old one or the
// new one, and another replacement completes the work.
type Replacement struct {
	target
	*difference
	// readings is set if the volume has no room for all new files beside the old ones.
	readings [][]batch
	isTight  bool
	// dropsFirst says that the batches need the room of the files that have no successors.
	dropsFirst bool
	// assembly is what the staged files still need.
	assembly calls
}

// Source hands the tar.gz to read, from its beginning.
type Source func(read func(io.Reader) error) error

// Prepare works out a replacement, and changes none of the volume's files. It fails with a [*NoRoomError] if the new ones do not fit.
func (v Volume) Prepare(ctx context.Context, index *Index, keep Keep) (_ *Replacement, err error) {
	r := &Replacement{difference: newDifference(index, keep)}
	if r.target, err = v.survey(ctx, commonest(index.owners), r.see); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(r.blocked)) {
		// An empty file is what a container runtime makes as a mount point.
		if index.entries[name] != (entry{}) {
			v.report.Warnf("%q in %s stays as it is, since it is or holds a mount or an excluded path.", name[1:], v.Name())
		}
	}
	if index.hasAttributes && r.tar != gnuTar {
		v.report.Warnf("Files of %s have extended attributes or ACLs, which the image's tar cannot write. To keep them, name an image that has GNU tar with --image.", v.Name())
	}
	if r.isTight = !fitsBeside(index.Size, r.free) || index.Count+spareInodes > r.inodes; r.isTight {
		err = r.divide(ctx)
	}
	return r, err
}

// divide plans the batches.
func (r *Replacement) divide(ctx context.Context) (err error) {
	strays, old := int64(0), map[string]int64{}
	if err := r.sizes(ctx, func(name string, file usage) {
		if r.isDropped(name) {
			strays += file.room
			return
		}
		// The files in a folder go when a file takes that folder's place.
		for above := range upwards(name) {
			if r.index.Has(above) {
				old[above] += file.room
				return
			}
		}
	}); err != nil {
		return err
	}
	var changes []change
	for _, first := range r.index.order {
		c, names := change{name: first, takes: r.index.entries[first].room}, r.names(first)
		for _, name := range names {
			c.yields += old[name]
		}
		if len(names) > 0 {
			changes = append(changes, c)
		}
	}
	inodes := r.inodes - (len(r.index.entries) - r.present)
	r.readings, err = schedule(changes, r.free, inodes)
	if r.dropsFirst = err != nil || inodes < spareInodes || len(slices.Concat(r.readings...)) > manyBatches; r.dropsFirst {
		r.readings, err = schedule(changes, r.free+strays, inodes+len(r.strays))
	}
	return err
}

// IsTight says that the volume has no room for all new files beside the old ones. [Replacement.Stage] then
// replaces files already, a batch at a time, and reads its source several times.
func (r *Replacement) IsTight() bool { return r.isTight }

// Stage brings the new files to the volume.
func (r *Replacement) Stage(ctx context.Context, source Source) error {
	switch {
	case r.isTight:
		return r.stageInBatches(ctx, source)
	case r.owners && !r.index.needsRepacking && (r.tar == gnuTar || !r.index.needsGNU) && !r.excludesAny():
		// The archive travels as it is, which spares packing it again.
		if r.tar != gnuTar {
			r.assembly = r.index.symlinks.calls("in_staging")
		}
		for name := range r.blocked {
			r.assembly.add("unstage", name)
		}
		return source(func(packed io.Reader) error { return r.stage(ctx, packed, "-z") })
	}
	all := batch{}
	for _, name := range r.index.order {
		all[name] = true
	}
	return unpack(source, func(entries *tar.Reader) error {
		return r.repack(ctx, func(p *packer) error { return errors.Join(r.packFolders(p), r.packFiles(p, entries, all)) })
	})
}

func (r *Replacement) stageInBatches(ctx context.Context, source Source) error {
	if r.dropsFirst {
		if err := r.commit(ctx, append(r.drops(), "end\n"), nil); err != nil {
			return err
		}
		clear(r.strays)
	}
	for _, reading := range r.readings {
		if err := unpack(source, func(entries *tar.Reader) error {
			for _, files := range reading {
				if err := r.repack(ctx, func(p *packer) error { return r.packFiles(p, entries, files) }); err != nil {
					return err
				}
				if err := r.commit(ctx, append(r.assembly, "merge\n", "end\n"), nil); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	// Only the folders that are still missing need to be staged, and those are empty.
	return r.repack(ctx, r.packFolders)
}

func unpack(source Source, read func(*tar.Reader) error) error {
	return source(func(packed io.Reader) error {
		text, err := gzip.NewReader(packed)
		if err != nil {
			return err
		}
		return read(tar.NewReader(text))
	})
}

// repack stages what fill packs.
func (r *Replacement) repack(ctx context.Context, fill func(*packer) error) error {
	return pipe(func(to io.Writer) error {
		text := compress(to)
		p := newPacker(text, r.target, r.index.folders)
		if err := fill(p); err != nil {
			return err
		}
		r.assembly = p.remaining()
		return errors.Join(p.tar.Close(), text.Close())
	}, func(from io.Reader) error { return r.stage(ctx, from, "-z") })
}

// packFolders packs the folders that no file brings along.
func (r *Replacement) packFolders(p *packer) error {
	used := map[string]bool{}
	for name, found := range r.index.entries {
		if !found.folder && !used[parent(name)] && !r.skips(name) {
			used[parent(name)] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.index.folders)) {
		if used[name] || r.skips(name) {
			continue
		}
		if err := p.folder(name); err != nil {
			return err
		}
	}
	return nil
}

// packFiles reads on until it has packed all files of a batch. A file's other names follow it at once, since
// tar can link only to what it has staged.
func (r *Replacement) packFiles(p *packer, entries *tar.Reader, files batch) error {
	for len(files) > 0 {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return errors.New("the archive has changed since it was checked")
		}
		if err != nil {
			return err
		}
		first := pathOf(header.Name)
		if !files[first] {
			continue
		}
		delete(files, first)
		names := r.names(first)
		for i, name := range names {
			if i == 0 {
				err = p.file(name, header, entries, r.index.entries[first].holes)
			} else {
				err = p.link(name, names[0], *header)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Commit renames the staged files into their places, and deletes what they lack.
func (r *Replacement) Commit(ctx context.Context) error {
	return r.finish(ctx, slices.Concat(r.assembly, calls{"merge\n"}, r.drops()), r.index.folders, r.skips)
}

// Discard deletes what has been staged, after a failure or an interrupt.
func (r *Replacement) Discard(ctx context.Context) { r.discard(ctx) }
