// Package archive reads templates and module packages into memory, as an fs.FS
// of bounded size from which no path and no link leads out.
package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coder-vcluster/provisionerd/internal/ram"
)

// The limits of one archive or folder. Sizes are those after decompression.
const (
	MaxBytes     = 64 << 20
	MaxFileBytes = 20 << 20
	MaxEntries   = 20_000
	MaxPathBytes = 1024

	maxLinks = 40
	// entryCost is about how many bytes an entry takes, besides its name and content.
	entryCost = 256
)

var (
	// ErrLimit is wrapped by every refusal that a limit causes.
	ErrLimit = errors.New("over the limit")
	// ErrOutside is wrapped when a path or a link leads out of the root.
	ErrOutside = errors.New("leads outside its template or module")

	errLinkLoop = errors.New("too many levels of symbolic links")
	errNotDir   = errors.New("not a directory")
	errIsDir    = errors.New("is a directory")
)

// Files is a file system in memory. It is safe for concurrent use.
type Files struct {
	mu      sync.RWMutex
	root    *node
	bytes   int64
	entries int
	// ram pays for what is added.
	ram ram.Account
}

type node struct {
	mode     fs.FileMode
	data     []byte // a file's content, or a link's target
	children map[string]*node
	// sealed marks the root of an archive, above which its links cannot climb.
	sealed bool
	read   atomic.Bool
}

// New returns an empty file system.
func New() *Files { return NewOn(ram.Account{}) }

// NewOn returns an empty file system that reserves the memory of what is added.
func NewOn(account ram.Account) *Files {
	root := newDir()
	root.sealed = true
	return &Files{root: root, ram: account}
}

func newDir() *node {
	return &node{mode: fs.ModeDir | 0o755, children: map[string]*node{}}
}

// Size is the number of bytes that were added, without those of mounts.
func (f *Files) Size() int64 {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.bytes
}

// WriteFile adds or replaces a file, and keeps data without copying it.
// Of mode, only whether the file is executable is kept.
func (f *Files) WriteFile(name string, data []byte, mode fs.FileMode) error {
	if err := f.Fits(name, int64(len(data))); err != nil {
		return err
	}
	perm := fs.FileMode(0o644)
	if mode&0o111 != 0 {
		perm = 0o755
	}
	return f.put(name, &node{mode: perm, data: data})
}

// Symlink adds a link. One that leads outside is an error only when it is
// followed, so that a stray link does not spoil a template that never uses it.
func (f *Files) Symlink(name, target string) error {
	if len(target) > MaxPathBytes {
		return fmt.Errorf("the target of the link %.200q is %w of %d bytes for a path", name, ErrLimit, MaxPathBytes)
	}
	return f.put(name, &node{mode: fs.ModeSymlink | 0o777, data: []byte(target)})
}

// Mount makes the content of other appear at dir, in place of what was there.
// The two then share memory, and other must no longer be changed. Its links
// stay confined to it.
func (f *Files) Mount(dir string, other *Files) error {
	return f.put(dir, other.root)
}

// Folder returns the folder dir as a file system that shares memory with f and
// is only for reading and mounting.
func (f *Files) Folder(dir string) (*Files, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	n, err := f.find("open", dir, true)
	if err != nil {
		return nil, err
	}
	if !n.mode.IsDir() {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: errNotDir}
	}
	return &Files{root: &node{mode: n.mode, children: n.children, sealed: true}}, nil
}

// Fits tells whether a file of this size may be added, so that a caller can
// refuse one before it reads it.
func (f *Files) Fits(name string, size int64) error {
	if size < 0 || size > MaxFileBytes {
		return fmt.Errorf("%.200q is %w of %d MiB for one file", name, ErrLimit, MaxFileBytes>>20)
	}
	if f.Size()+size > MaxBytes {
		return fmt.Errorf("with %.200q, the files are %w of %d MiB in all", name, ErrLimit, MaxBytes>>20)
	}
	return nil
}

// Mkdir adds a folder and its parents, and keeps one that exists.
func (f *Files) Mkdir(name string) error {
	return f.put(name, nil)
}

// put sets the entry name to n, or with nil makes sure that it is a folder.
func (f *Files) put(name string, n *node) error {
	if len(name) > MaxPathBytes {
		return fmt.Errorf("%.200q is %w of %d bytes for a path", name, ErrLimit, MaxPathBytes)
	}
	clean := path.Clean(strings.ReplaceAll(name, `\`, "/"))
	if path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../") {
		return fmt.Errorf("the path %q %w", name, ErrOutside)
	}
	if clean == "." && n == nil {
		return nil
	}
	if clean == "." || !fs.ValidPath(clean) || strings.ContainsRune(clean, 0) {
		return fmt.Errorf("%q is not a valid file name", name)
	}

	if err := f.ram.Reserve(int64(entryCost + len(name))); err != nil {
		return err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	dir := f.root
	parts := strings.Split(clean, "/")
	for i, part := range parts {
		child := dir.children[part]
		if child == nil {
			if f.entries++; f.entries > MaxEntries {
				return errEntries()
			}
		}
		switch {
		case i == len(parts)-1 && n != nil:
			if child != nil && child.mode.IsDir() && !n.mode.IsDir() {
				return fmt.Errorf("%q is both a file and a folder", clean)
			}
			child = n
			f.bytes += int64(len(n.data))
		case child == nil:
			child = newDir()
		case !child.mode.IsDir():
			return fmt.Errorf("%q needs %q to be a folder, but that is a file or a link", clean, path.Join(parts[:i+1]...))
		}
		dir.children[part] = child
		dir = child
	}
	return nil
}

func errEntries() error {
	return fmt.Errorf("the number of files and folders is %w of %d", ErrLimit, MaxEntries)
}

// find returns the node at name. The caller holds the lock.
func (f *Files) find(op, name string, followLast bool) (*node, error) {
	fail := func(err error) (*node, error) {
		return nil, &fs.PathError{Op: op, Path: name, Err: err}
	}
	if !fs.ValidPath(name) {
		return fail(fs.ErrInvalid)
	}
	stack := []*node{f.root}
	rest := strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		part, here := rest[0], stack[len(stack)-1]
		rest = rest[1:]
		if !here.mode.IsDir() {
			return fail(fs.ErrNotExist)
		}
		switch child := here.children[part]; {
		case part == "" || part == ".":
		case part == "..":
			if here.sealed {
				return fail(fmt.Errorf("a link %w", ErrOutside))
			}
			stack = stack[:len(stack)-1]
		case child == nil:
			return fail(fs.ErrNotExist)
		case child.mode&fs.ModeSymlink != 0 && (followLast || len(rest) > 0):
			if links++; links > maxLinks {
				return fail(errLinkLoop)
			}
			target := string(child.data)
			if path.IsAbs(target) {
				return fail(fmt.Errorf("a link %w", ErrOutside))
			}
			rest = append(strings.Split(target, "/"), rest...)
		default:
			stack = append(stack, child)
		}
	}
	return stack[len(stack)-1], nil
}
