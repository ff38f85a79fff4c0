package transfer

import (
	"maps"
	"path"
	"slices"
)

// Keep says what a replacement must leave in a volume. Its paths begin with a slash, at the volume's root.
type Keep struct {
	// Excluded paths are neither written nor deleted.
	Excluded Patterns
	// MountPoints are where a running pod has mounted something over the volume. Linux detaches a mount whose mount point is deleted or replaced.
	MountPoints []string
	// SubPaths are what a running pod has mounted of the volume.
	SubPaths []string
}

// difference compares a volume with the files that are to replace its own. It does no I/O.
type difference struct {
	index *Index
	keep  Keep
	// strays are the volume's paths that the new files lack.
	strays map[string]bool
	// present counts the new files' paths that the volume has.
	present int
	// blocked holds the paths of new files that cannot be written, since they would replace what must stay.
	blocked map[string]bool
}

func newDifference(index *Index, keep Keep) *difference {
	return &difference{index: index, keep: keep, strays: map[string]bool{}, blocked: map[string]bool{}}
}

// see takes in one of the volume's paths.
func (d *difference) see(name string, isFolder bool) {
	excluded := d.keep.Excluded.Covering(name)
	isMountPoint := slices.Contains(d.keep.MountPoints, name)
	switch {
	case excluded == name:
		d.pin(parent(name), true)
	case excluded != "":
	case isMountPoint || slices.Contains(d.keep.SubPaths, name):
		if d.pin(name, isFolder); isMountPoint && !isFolder && d.index.Has(name) {
			d.blocked[name] = true
		}
	case !d.index.Has(name):
		d.strays[name] = true
	default:
		d.present++
	}
}

// pin keeps a path and the folders above it, each with the type that it has.
func (d *difference) pin(name string, isFolder bool) {
	for name := range upwards(name) {
		delete(d.strays, name)
		if wanted, found := d.index.entries[name]; found && wanted.folder != isFolder {
			d.blocked[name] = true
		}
		isFolder = true
	}
}

// skips says whether a new file is not written.
func (d *difference) skips(name string) bool {
	for above := range upwards(name) {
		if d.blocked[above] || d.keep.Excluded.matches(above) {
			return true
		}
	}
	return false
}

// excludesAny says whether some new file is excluded.
func (d *difference) excludesAny() bool {
	for name := range d.index.entries {
		if d.keep.Excluded.matches(name) {
			return true
		}
	}
	return false
}

// names returns those under which a new file is written.
func (d *difference) names(first string) []string {
	return slices.DeleteFunc(append([]string{first}, d.index.links[first]...), d.skips)
}

// isDropped says whether a path is deleted for itself. What a folder holds that a file replaces goes with that folder.
func (d *difference) isDropped(name string) bool {
	for above := range upwards(parent(name)) {
		if wanted, found := d.index.entries[above]; found {
			return d.strays[name] && wanted.folder
		}
	}
	return d.strays[name]
}

// drops returns the calls that delete the strays.
func (d *difference) drops() (drops calls) {
	byFolder := map[string][]string{}
	for name := range d.strays {
		if folder := parent(name); !d.strays[folder] && d.isDropped(name) {
			byFolder[folder] = append(byFolder[folder], "./"+path.Base(name))
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		for names := range slices.Chunk(slices.Sorted(slices.Values(byFolder[folder])), namesPerCall) {
			drops.add("drop", append([]string{folder}, names...)...)
		}
	}
	return drops
}
