package snapshot

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
)

// maxHeader bounds the header of a damaged archive.
const maxHeader = 16 << 20

var errNoSnapshot = errors.New("this is not a snapshot of provisionerd's")

// reader reads an archive's parts in their order.
type reader struct {
	tar *tar.Reader
	sum hash.Hash
	// member is the name of the one that is being read.
	member string

	part   string
	number int
}

func newReader(from io.Reader) (*reader, Header, error) {
	r := &reader{tar: tar.NewReader(bufio.NewReaderSize(from, 256<<10)), sum: sha256.New()}
	if err := r.advance(); err != nil || r.member != headerMember {
		return nil, Header{}, fmt.Errorf("%w, or it is cut off at its start", errNoSnapshot)
	}
	text, err := io.ReadAll(io.LimitReader(io.TeeReader(r.tar, r.sum), maxHeader))
	if err != nil {
		return nil, Header{}, damaged(err)
	}
	// The version is read first, since a newer format may have other types in the other fields.
	var version struct {
		Format int `json:"format"`
	}
	var header Header
	switch err := json.Unmarshal(text, &version); {
	case err == nil && version.Format > Format:
		return nil, header, fmt.Errorf("a newer release of provisionerd wrote the snapshot, in format %d, and this one reads up to %d; upgrade provisionerd", version.Format, Format)
	case err != nil || version.Format < 1 || json.Unmarshal(text, &header) != nil:
		return nil, header, damaged(errors.New("its header cannot be read"))
	}
	if err := r.advance(); err != nil {
		return nil, header, damaged(err)
	}
	return r, header, nil
}

func damaged(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the snapshot is cut off: its end is missing")
	}
	return fmt.Errorf("the snapshot is damaged: %w", err)
}

// advance goes to the next member. There is always one, until the checksum has been read.
func (r *reader) advance() error {
	member, err := r.tar.Next()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	if err == nil {
		r.member = member.Name
	}
	return err
}

// take hands the next part to use, and passes over what that leaves of it.
func (r *reader) take(part string, use func(io.Reader) error) error {
	if r.part, r.number = part, 0; r.member != pieceName(part, 0) {
		return fmt.Errorf("it has %q where %s belongs", r.member, part)
	}
	if err := use(r); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, r)
	return err
}

func (r *reader) Read(data []byte) (int, error) {
	for r.member == pieceName(r.part, r.number) {
		n, err := r.tar.Read(data)
		r.sum.Write(data[:n])
		if errors.Is(err, io.EOF) {
			r.number++
			err = r.advance()
		}
		if n > 0 || err != nil || len(data) == 0 {
			return n, err
		}
	}
	return 0, io.EOF
}

// finish compares the checksum, once all parts have been taken.
func (r *reader) finish() error {
	if r.member != sumMember {
		return fmt.Errorf("it has %q where its checksum belongs", r.member)
	}
	stored, err := io.ReadAll(io.LimitReader(r.tar, 2*sha256.Size))
	if err == nil && string(stored) != hex.EncodeToString(r.sum.Sum(nil)) {
		return errors.New("its checksum does not match")
	}
	return err
}
