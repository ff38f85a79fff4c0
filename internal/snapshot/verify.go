package snapshot

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/klauspost/compress/gzip"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

// maxObjects bounds the objects of an archive, which a restore holds in memory.
const maxObjects = 512 << 20

// Archive is one that has been read to its end, and found whole.
type Archive struct {
	Header
	objects []*kube.Object
	// files has an entry for each of the header's claims.
	files []files
}

// files describes those of one claim.
type files struct {
	count int
	// size is about what they take of a volume, and packed what they take of the archive.
	size, packed int64
}

func (f files) describe() string {
	return fmt.Sprintf("%s (%s)", english.Plural(f.count, "file", ""), transfer.Size(f.size))
}

// Verify reads an archive, and refuses it unless all of it can be restored.
func Verify(from io.Reader) (*Archive, error) {
	r, header, err := newReader(from)
	if err != nil {
		return nil, err
	}
	archive := &Archive{Header: header}
	if err := archive.read(r); err != nil {
		return nil, damaged(err)
	}
	return archive, nil
}

func (a *Archive) read(r *reader) error {
	if err := r.take(objectsPart, a.readObjects); err != nil {
		return err
	}
	for _, claim := range a.Claims {
		if claim == nil || claim.GetKind() != kube.Claims.Name() {
			return errors.New("its header lists something that is no claim")
		}
		if err := r.take(filesPart(claim), func(part io.Reader) error {
			found, err := scan(part)
			a.files = append(a.files, found)
			return err
		}); err != nil {
			return fmt.Errorf("the files of %s: %w", nameOf(claim), err)
		}
	}
	return r.finish()
}

func (a *Archive) readObjects(part io.Reader) error {
	text, err := gzip.NewReader(part)
	if err != nil {
		return err
	}
	for decoder := json.NewDecoder(io.LimitReader(text, maxObjects)); ; {
		object := &kube.Object{}
		switch err := decoder.Decode(object); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return err
		case err != nil:
			return errors.New("one of its objects cannot be read") // The parser's error may quote a Secret.
		}
		a.objects = append(a.objects, object)
	}
}

func writeObjects(to io.Writer, objects []*kube.Object) error {
	text := gzip.NewWriter(to)
	encoder := json.NewEncoder(text)
	for _, object := range objects {
		if err := encoder.Encode(object.Object); err != nil {
			return err
		}
	}
	return text.Close()
}

type counter struct{ count *int64 }

func (c counter) Write(data []byte) (int, error) {
	*c.count += int64(len(data))
	return len(data), nil
}

// blockSize is that of the usual file systems.
const blockSize = 4096

// scan reads a claim's tar.gz to its end, and refuses an entry that would leave the volume.
func scan(packed io.Reader) (found files, _ error) {
	text, err := gzip.NewReader(io.TeeReader(packed, counter{&found.packed}))
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return found, err
	}
	links := map[string]bool{}
	for entries := tar.NewReader(text); ; found.count++ {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, text) // This reads gzip's own checksum.
			return found, err
		}
		if err != nil {
			return found, err
		}
		if leaves(entry.Name, links) || entry.Typeflag == tar.TypeLink && leaves(path.Dir(entry.Linkname), links) {
			return found, fmt.Errorf("%q would be written outside the volume", entry.Name)
		}
		if entry.Typeflag == tar.TypeSymlink || entry.Typeflag == tar.TypeLink && links[path.Clean(entry.Linkname)] {
			links[path.Clean(entry.Name)] = true
		}
		if entry.Typeflag == tar.TypeDir {
			found.size += blockSize
		}
		found.size += (entry.Size + blockSize - 1) / blockSize * blockSize
	}
}

// leaves says whether a name is absolute, climbs, or leads through one of the archive's symbolic links.
func leaves(name string, links map[string]bool) bool {
	if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
		return true
	}
	for name = path.Clean(name); !links[name]; name = path.Dir(name) {
		if name == "." {
			return false
		}
	}
	return true
}
