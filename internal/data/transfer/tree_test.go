//go:build linux

package transfer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// awkwardNames are few, so that two random trees share many paths, and give them different types.
var awkwardNames = []string{"a", ".b", "-rf", "two\nlines\n", "\xff\x81\x88", `it's "$(x)" \n*`, "..é", strings.Repeat("long", 40)}

// plant fills the disk with a random tree.
func (d *disk) plant(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1))
	// An even seed and the next one choose the same names.
	names := rand.New(rand.NewPCG(seed/2, 0)).Perm(len(awkwardNames))
	var files []string
	var grow func(folder string, depth int)
	grow = func(folder string, depth int) {
		for i, pick := range names[:d.width] {
			name, mode := filepath.Join(folder, awkwardNames[pick]), []fs.FileMode{0o644, 0o600, 0o444, 0o755 | fs.ModeSetuid}[random.IntN(4)]
			var err error
			switch kind := random.IntN(12); {
			case depth < 2 && (kind < 2 || depth == 0 && i == 0):
				require.NoError(d.t, os.Mkdir(name, 0o755))
				grow(name, depth+1)
				mode = []fs.FileMode{0o755, 0o700, 0o555, 0o775 | fs.ModeSetgid}[random.IntN(4)]
			case kind < 4:
				continue
			case kind == 4:
				err = os.Symlink([]string{"a", "..", "/nowhere", path.Base(name)}[random.IntN(4)], name)
				mode = 0
			case kind == 5 && len(files) > 0:
				require.NoError(d.t, os.Link(files[random.IntN(len(files))], name))
				continue
			case kind == 6 && depth > 0:
				err = syscall.Mkfifo(name, 0o600)
			default:
				content := make([]byte, random.IntN(4)*random.IntN(40<<10))
				_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, random.Uint64()))).Read(content)
				files, err = append(files, name), os.WriteFile(name, content, 0o600)
			}
			require.NoError(d.t, err)
			d.give(name)
			if at := time.Unix(1e9+random.Int64N(1e8), 0); mode != 0 {
				require.NoError(d.t, errors.Join(os.Chmod(name, mode), os.Chtimes(name, at, at)))
			}
		}
	}
	d.give(d.root)
	grow(d.root, 0)
}

func (d *disk) give(name string) {
	if isRoot() {
		require.NoError(d.t, os.Lchown(name, someone, someone))
	}
}

// replant puts a random tree in the place of all that the disk has.
func (d *disk) replant(seed uint64) {
	openAll(d.root)
	require.NoError(d.t, errors.Join(os.RemoveAll(d.root), os.Mkdir(d.root, 0o755)))
	d.plant(seed)
}

func openAll(root string) {
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(name, 0o755)
		}
		return nil
	})
}

// node is what a test sees of a path.
type node struct {
	// Content has the type, and all else that must arrive in one step.
	Content string
	// Rest is what is right only at the end: the mode of a folder, and a file's other names.
	Rest string
}

func (n node) isFolder() bool { return n.Content == "folder" }

type tree map[string]node

// look returns the disk's tree without the staging folder, the inode of each folder, and the room that all takes.
func (d *disk) look() (found tree, inodes map[string]uint64, room int64) {
	found, inodes = tree{}, map[string]uint64{}
	first := map[uint64]string{}
	_ = filepath.WalkDir(d.root, func(full string, _ fs.DirEntry, _ error) error {
		info, err := os.Lstat(full)
		if err != nil {
			return fs.SkipDir
		}
		name, stat := strings.TrimPrefix(full, d.root), info.Sys().(*syscall.Stat_t)
		if _, seen := first[stat.Ino]; !seen {
			first[stat.Ino], room = name, room+stat.Blocks*512
		}
		about := fmt.Sprint(info.Mode(), " ", stat.Uid, ":", stat.Gid)
		switch {
		case name == "" || strings.HasPrefix(name, "/"+staging):
		case info.IsDir():
			found[name], inodes[name] = node{"folder", fmt.Sprint(about, " ", info.ModTime().Unix())}, stat.Ino
		case info.Mode().IsRegular():
			content, err := os.ReadFile(full)
			found[name] = node{fmt.Sprintf("%s %d %x %v", about, info.ModTime().Unix(), sha256.Sum256(content), err), first[stat.Ino]}
		default:
			target, _ := os.Readlink(full)
			found[name] = node{Content: about + " " + target}
		}
		return nil
	})
	return found, inodes, room
}

func (d *disk) tree() tree {
	found, _, _ := d.look()
	return found
}

// between returns what is wrong with a tree that is on its way from one to another.
func between(before, now, after tree) (faults []string) {
	// A path that changes its type takes two renames, between which the old one has another name.
	isSwapping := func(name string) bool {
		for other := range now {
			if strings.HasPrefix(other, parent(name)+"/.provisionerd-old-") {
				return true
			}
		}
		return false
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		was, is, will := before[name], now[name], after[name]
		if is.Content != was.Content && is.Content != will.Content && (is.Content != "" || was.isFolder() == will.isFolder() || !isSwapping(name)) {
			faults = append(faults, fmt.Sprintf("%q is %q, and neither %q nor %q", name, is.Content, was.Content, will.Content))
		}
	}
	return faults
}
