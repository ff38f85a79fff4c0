package transfer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// BlockSize is that of the usual file systems.
const BlockSize = 4096

const (
	// holeSize is the smallest hole that is kept where tar itself keeps none. scripts/commit.sh has the number too.
	holeSize = 32 << 10
	// manyZeros is how much of a file must be zeros for it to get holes, if its archive cannot tell whether it had any.
	manyZeros = 1 << 20
)

// Index describes the files of a tar.gz, without their contents. Its paths are "" for the root, or begin with a slash.
type Index struct {
	// Count is the number of entries. Size is about what they take of a volume, and Packed what the tar.gz takes.
	Count        int
	Size, Packed int64

	entries map[string]entry
	// order lists all but folders and hard links, as they come.
	order   []string
	folders folders
	// links holds the further names of each file that has several.
	links  map[string][]string
	owners map[owner]int
	// targets holds what each symbolic link says.
	targets map[string]string
	// symlinks holds the chown that BusyBox needs for each symbolic link.
	symlinks amendments
	// needsGNU says that only GNU tar reads all entries rightly, and needsRepacking that no tar does.
	needsGNU, needsRepacking, hasAttributes bool
}

type entry struct {
	// room is what it takes of a volume.
	room                   int64
	folder, symlink, holes bool
}

// Paths yields every path but the root's, in no order.
func (x *Index) Paths() iter.Seq[string] { return maps.Keys(x.entries) }

// Has says whether there is such a path.
func (x *Index) Has(name string) bool {
	_, found := x.entries[name]
	return found
}

// Symlinks yields each symbolic link, with its target as it is written.
func (x *Index) Symlinks() iter.Seq2[string, string] { return maps.All(x.targets) }

// HardLinks returns the names of each file that has several.
func (x *Index) HardLinks() (files [][]string) {
	for first, others := range x.links {
		files = append(files, append([]string{first}, others...))
	}
	return files
}

// Matching returns how many paths the patterns cover, and about what those take of a volume.
func (x *Index) Matching(patterns Patterns) (count int, size int64) {
	for name, found := range x.entries {
		if len(patterns) > 0 && patterns.Covering(name) != "" {
			count, size = count+1, size+found.room
		}
	}
	return count, size
}

// counter counts the bytes that are read through it.
type counter struct {
	io.Reader
	count int64
}

func (c *counter) Read(data []byte) (int, error) {
	n, err := c.Reader.Read(data)
	c.count += int64(n)
	return n, err
}

// Scan reads a tar.gz to its end, and refuses an entry that would leave the volume.
func Scan(packed io.Reader) (*Index, error) {
	outer := &counter{Reader: packed}
	text, err := gzip.NewReader(outer)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	x := &Index{entries: map[string]entry{}, folders: folders{}, links: map[string][]string{}, targets: map[string]string{}, owners: map[owner]int{}, symlinks: amendments{}}
	inner, block := &counter{Reader: text}, make([]byte, holeSize)
	entries := tar.NewReader(inner)
	for sparse := ""; ; x.Count++ {
		before := inner.count
		header, err := entries.Next()
		// archive/tar does not tell how much of a sparse file is data, but that is about what it has just passed over.
		if sparse != "" {
			x.put(sparse, entry{room: blocks(inner.count - before), holes: true})
		}
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, text) // This reads gzip's own checksum.
			x.Packed = outer.count
			return x, err
		}
		if err != nil {
			return nil, err
		}
		if sparse, err = x.add(header, entries, block); err != nil {
			return nil, err
		}
	}
}

// add returns the entry's path if it is a sparse file, whose room is not known yet.
func (x *Index) add(header *tar.Header, content io.Reader, block []byte) (sparse string, _ error) {
	name := pathOf(header.Name)
	if x.leaves(header.Name) || header.Typeflag == tar.TypeLink && x.leaves(path.Dir(header.Linkname)) || name == "" && header.Typeflag != tar.TypeDir {
		return "", fmt.Errorf("%q would be written outside the volume", header.Name)
	}
	if reserved.Covering(name) != "" {
		x.needsRepacking = true
		return "", nil
	}
	x.owners[owner{int64(header.Uid), int64(header.Gid)}]++
	x.needsGNU = x.needsGNU || len(header.PAXRecords) > 0 || isSparse(header)
	x.hasAttributes = x.hasAttributes || len(attributesOf(header)) > 0
	for above := range upwards(parent(name)) {
		if x.Has(above) {
			break
		}
		x.entries[above] = entry{folder: true}
	}
	switch target := pathOf(header.Linkname); {
	case header.Typeflag == tar.TypeDir:
		x.folders.add(header)
		x.put(name, entry{room: BlockSize, folder: true})
		return "", nil
	case header.Typeflag == tar.TypeLink && !x.Has(target):
		return "", fmt.Errorf("%q is a hard link to %q, which is missing", header.Name, header.Linkname)
	case header.Typeflag == tar.TypeLink:
		if !x.Has(name) {
			x.links[target] = append(x.links[target], name)
			x.put(name, entry{symlink: x.entries[target].symlink})
		}
		return "", nil
	case !x.Has(name): // A folder that changes while it is listed can yield a name twice.
		x.order = append(x.order, name)
	}
	if isSparse(header) {
		return name, nil
	}
	found := entry{room: blocks(header.Size), symlink: header.Typeflag == tar.TypeSymlink}
	if found.symlink {
		x.symlinks.chown(name, header)
		x.targets[name] = header.Linkname
	}
	// BusyBox's tar writes this format, as GNU's did for the first snapshots. Both wrote holes as zeros.
	if header.Format == tar.FormatGNU && header.Size >= manyZeros {
		zeros, err := countZeros(content, block)
		if err != nil {
			return "", err
		}
		if zeros >= manyZeros {
			found.room, found.holes, x.needsRepacking = found.room-zeros, true, true
		}
	}
	x.put(name, found)
	return "", nil
}

func (x *Index) put(name string, found entry) {
	x.Size += found.room - x.entries[name].room
	if name != "" {
		x.entries[name] = found
	}
}

// leaves says whether a name is absolute, climbs, or leads through one of the archive's symbolic links.
func (x *Index) leaves(name string) bool {
	if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
		return true
	}
	for above := range upwards(pathOf(name)) {
		if x.entries[above].symlink {
			return true
		}
	}
	return false
}

func blocks(size int64) int64 { return (size + BlockSize - 1) / BlockSize * BlockSize }

func isSparse(header *tar.Header) bool {
	return header.Typeflag == tar.TypeGNUSparse || header.PAXRecords["GNU.sparse.major"] != "" || header.PAXRecords["GNU.sparse.size"] != ""
}

var hole [holeSize]byte

func isHole(block []byte) bool { return bytes.Equal(block, hole[:len(block)]) }

// readBlock fills a block, or what is left of a file. It returns an empty one at the file's end.
func readBlock(content io.Reader, block []byte) ([]byte, error) {
	for n := 0; ; {
		more, err := content.Read(block[n:])
		if n += more; errors.Is(err, io.EOF) {
			return block[:n], nil
		}
		if err != nil || n == len(block) {
			return block[:n], err
		}
	}
}

func countZeros(content io.Reader, buffer []byte) (zeros int64, _ error) {
	for {
		block, err := readBlock(content, buffer)
		if err != nil || len(block) == 0 {
			return zeros, err
		}
		if isHole(block) {
			zeros += int64(len(block))
		}
	}
}
