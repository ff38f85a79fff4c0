package git

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

const (
	maxObjects = 100_000
	maxBytes   = 128 << 20
	// objectCost is about what go-git keeps of an object, besides its content in a slice that has grown.
	objectCost = 512
)

// checkout returns the files and the id of the commit, or tagged commit, whose id starts with id.
func checkout(ctx context.Context, pack []byte, id string, skipped func(submodule string)) (*archive.Files, string, error) {
	step := ram.From(ctx).Step()
	defer step.Release()
	if err := measurePack(ram.With(ctx, step), pack); err != nil {
		return nil, "", fmt.Errorf("read the repository: %w", err)
	}
	store := memory.NewStorage()
	parser, err := packfile.NewParserWithStorage(packfile.NewScanner(bytes.NewReader(pack)), store)
	if err == nil {
		_, err = parser.Parse()
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the repository: %w", err)
	}
	commit, err := findCommit(store, id)
	if err != nil {
		return nil, "", err
	}
	w := worktree{store: store, files: archive.NewOn(ram.From(ctx)), skipped: skipped}
	if err := w.addTree(commit.TreeHash, ""); err != nil {
		return nil, "", err
	}
	return w.files, commit.Hash.String(), nil
}

// measurePack refuses a pack that would unpack to too much, before go-git
// allocates by the sizes that it states. It reserves the memory for them.
func measurePack(ctx context.Context, pack []byte) error {
	scanner := packfile.NewScanner(bytes.NewReader(pack))
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if count > maxObjects {
		return fmt.Errorf("the number of its objects is %w of %d", archive.ErrLimit, maxObjects)
	}
	left := uint64(maxBytes)
	spend := func(size uint64) error {
		if size > left {
			return fmt.Errorf("unpacked, it is %w of %d MiB", archive.ErrLimit, maxBytes>>20)
		}
		left -= size
		return cmp.Or(ram.From(ctx).Reserve(int64(size+size/4+objectCost)), ctx.Err())
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		if err := spend(uint64(header.Length)); err != nil {
			return err
		}
		content := objectProbe{left: header.Length}
		if _, _, err := scanner.NextObject(&content); err != nil {
			return err
		}
		if header.Type.IsDelta() {
			// A delta starts with the sizes of its base and of its result.
			sizes := bytes.NewReader(content.start)
			_, baseErr := binary.ReadUvarint(sizes)
			result, resultErr := binary.ReadUvarint(sizes)
			if err := errors.Join(baseErr, resultErr, spend(result)); err != nil {
				return err
			}
		}
	}
	return nil
}

// objectProbe keeps the start of an object, and refuses one that exceeds its stated length.
type objectProbe struct {
	start []byte
	left  int64
}

func (o *objectProbe) Write(p []byte) (int, error) {
	if o.left -= int64(len(p)); o.left < 0 {
		return 0, errors.New("an object is longer than its stated size")
	}
	o.start = append(o.start, p[:min(len(p), 2*binary.MaxVarintLen64-len(o.start))]...)
	return len(p), nil
}

func findCommit(store *memory.Storage, id string) (*object.Commit, error) {
	var found []plumbing.Hash
	for hash, stored := range store.Objects {
		if t := stored.Type(); (t == plumbing.CommitObject || t == plumbing.TagObject) && strings.HasPrefix(hash.String(), id) {
			found = append(found, hash)
		}
	}
	if len(found) == 0 {
		return nil, errNoSuchRef(id)
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("%d commits start with %s; give the whole id as ?ref=", len(found), id)
	}
	hash := found[0]
	for store.Tags[hash] != nil {
		tag, err := object.GetTag(store, hash)
		if err != nil {
			return nil, err
		}
		hash = tag.Target
	}
	return object.GetCommit(store, hash)
}

type worktree struct {
	store   *memory.Storage
	files   *archive.Files
	skipped func(submodule string)
	entries int
}

func (w *worktree) addTree(hash plumbing.Hash, prefix string) error {
	tree, err := object.GetTree(w.store, hash)
	if err != nil {
		return fmt.Errorf("read the folder %q of the repository: %w", prefix, err)
	}
	for _, entry := range tree.Entries {
		// Trees can share subtrees, so a tiny pack can describe endless entries.
		if w.entries++; w.entries > archive.MaxEntries {
			return fmt.Errorf("the number of files and folders is %w of %d", archive.ErrLimit, archive.MaxEntries)
		}
		switch name := prefix + entry.Name; entry.Mode {
		case filemode.Submodule:
			w.skipped(name)
		case filemode.Dir:
			if err = w.files.Mkdir(name); err == nil {
				err = w.addTree(entry.Hash, name+"/")
			}
		default:
			err = w.addBlob(name, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *worktree) addBlob(name string, entry object.TreeEntry) error {
	mode, err := entry.Mode.ToOSFileMode()
	var blob *object.Blob
	if err == nil {
		blob, err = object.GetBlob(w.store, entry.Hash)
	}
	var content io.ReadCloser
	if err == nil {
		content, err = blob.Reader()
	}
	if err != nil {
		return fmt.Errorf("read the file %q of the repository: %w", name, err)
	}
	defer content.Close()
	return w.files.Copy(name, content, blob.Size, mode)
}
