package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize/english"
	"github.com/klauspost/compress/gzip"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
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
	// size is about what they take of a volume.
	size  int64
	paths *transfer.Index
}

func filesOf(index *transfer.Index) files {
	return files{count: index.Count, size: index.Size, paths: index}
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
			index, err := transfer.Scan(part)
			if err == nil {
				a.files = append(a.files, filesOf(index))
			}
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
