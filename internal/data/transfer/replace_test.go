//go:build linux

package transfer

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var seeds = flag.Uint64("seeds", 1, "how many pairs of random trees each test of a restore takes")

// trial is a restore of one random tree over another.
type trial struct {
	*disk
	seed          uint64
	packed        []byte
	before, after tree
}

// eachTrial runs a test with both kinds of tools, as root and without its rights, and in volumes with much and little room.
func eachTrial(t *testing.T, width int, test func(*testing.T, trial)) {
	t.Parallel()
	for i, c := range []struct {
		from, to        tools
		squashed, tight bool
	}{{gnu, gnu, false, false}, {busyBox, busyBox, false, false}, {busyBox, gnu, true, true}, {gnu, busyBox, true, false}} {
		for round := range *seeds {
			seed := 100*round + 2*uint64(i)
			t.Run(fmt.Sprintf("%+v seed %d", c, seed), func(t *testing.T) {
				t.Parallel()
				source, target := newDisk(t, c.from), newDisk(t, c.to)
				source.width, target.width = width, width
				source.plant(seed + 1)
				target.plant(seed)
				before, _, oldRoom := target.look()
				after, _, newRoom := source.look()
				if target.squashed = c.squashed; c.tight {
					target.capacity = max(oldRoom, newRoom) + margin + 160<<10
				}
				test(t, trial{target, seed, source.snapshot(), before, after})
			})
		}
	}
}

func (r trial) requireRestored() {
	require.Equal(r.t, r.after, r.tree())
	require.NoDirExists(r.t, filepath.Join(r.root, staging))
}

func TestAtEveryStepOfARestoreEachFileIsTheOldOneOrTheNewOne(t *testing.T) {
	eachTrial(t, 8, func(t *testing.T, r trial) {
		_, folders, _ := r.look()
		maps.DeleteFunc(folders, func(name string, _ uint64) bool { return !r.after[name].isFolder() })
		require.NotEmpty(t, folders)
		for name := range folders {
			// While a folder is open, no other gets its inode.
			open, err := os.Open(r.root + name)
			require.NoError(t, err)
			defer open.Close()
		}
		steps := 0
		r.step = func() bool {
			now, inodes, room := r.look()
			steps++
			return assert.Empty(t, between(r.before, now, r.after)) && assert.Subset(t, inodes, folders) && (r.capacity == 0 || assert.LessOrEqual(t, room, r.capacity))
		}
		require.NoError(t, r.restore(r.packed, Keep{}))
		r.step()
		r.requireRestored()
		require.Greater(t, steps, 10)
		require.Equal(t, r.capacity > 0, strings.Contains(r.log.String(), "in batches"))
		require.Equal(t, r.squashed || !isRoot(), strings.Contains(r.log.String(), "refuses chown"))
	})
}

func TestARestoreWhosePodIsKilledAtAnyStepCanBeRunAgain(t *testing.T) {
	eachTrial(t, 4, func(t *testing.T, r trial) {
		for at := 1; ; at++ {
			left := at
			r.step = func() bool { left--; return left > 0 }
			err := r.restore(r.packed, Keep{})
			if r.step = nil; left > 0 {
				require.NoError(t, err)
				return
			}
			require.Empty(t, between(r.before, r.tree(), r.after), "killed at step %d", at)
			require.NoError(t, r.restore(r.packed, Keep{}), "killed at step %d", at)
			r.requireRestored()
			r.replant(r.seed)
		}
	})
}

func TestARestoreWhoseClientIsKilledCleansUpAndCanBeRunAgain(t *testing.T) {
	eachTrial(t, 4, func(t *testing.T, r trial) {
		random := rand.New(rand.NewPCG(r.seed, 2))
		for at := 1; ; at++ {
			// One script's input ends early, by more than tar's padding.
			left := at
			r.input = func(input io.Reader) io.Reader {
				if left--; left != 0 {
					return input
				}
				whole, _ := io.ReadAll(input)
				return bytes.NewReader(whole[:random.IntN(len(whole)*3/4)])
			}
			err := r.restore(r.packed, Keep{})
			if r.input = nil; left > 0 {
				require.NoError(t, err)
				return
			}
			require.Error(t, err, "input %d", at)
			require.NoDirExists(t, filepath.Join(r.root, staging))
			require.Empty(t, between(r.before, r.tree(), r.after))
			require.NoError(t, r.restore(r.packed, Keep{}))
			r.requireRestored()
			r.replant(r.seed)
		}
	})
}

func TestARestoreCompletesWhileAProgramWrites(t *testing.T) {
	eachTrial(t, 8, func(t *testing.T, r trial) {
		// The program makes files in a folder that goes and in each folder that stays or comes, and makes those folders again.
		folders := []string{"/cache", "/cache/deep"}
		for name, found := range r.after {
			if found.isFolder() && strings.Count(name, "/") == 1 {
				folders = append(folders, name)
			}
		}
		var done atomic.Bool
		var written atomic.Int64
		write := func() {
			for _, folder := range folders {
				if os.Mkdir(r.root+folder, 0o777) == nil && isRoot() {
					_ = os.Lchown(r.root+folder, someone, someone)
				}
				_ = os.WriteFile(r.root+folder+"/written-"+strconv.FormatInt(written.Add(1)%50, 10), nil, 0o600)
			}
		}
		write()
		var writer sync.WaitGroup
		writer.Go(func() {
			for !done.Load() {
				write()
			}
		})
		err := r.restore(r.packed, Keep{})
		done.Store(true)
		writer.Wait()
		require.NoError(t, err)
		now := r.tree()
		for name, want := range r.after {
			require.Equal(t, want.Content, now[name].Content, name)
		}
		for name := range now {
			require.True(t, r.after[name] != node{} || strings.Contains(name, "/written-") || strings.HasPrefix(name, "/cache"), name)
		}
	})
}

func TestNoFileIsWrittenOrDeletedThroughALinkThatAProgramSwapsIn(t *testing.T) {
	t.Parallel()
	for _, with := range []tools{gnu, busyBox} {
		source := newDisk(t, with)
		source.sh("mkdir -p work/sub && echo new >work/file && echo new >work/sub/file")
		packed := source.snapshot()
		for at, left := 1, 0; left <= 0; at++ {
			d := newDisk(t, with)
			d.sh("mkdir -p work/sub && for f in file stray sub/file sub/stray; do echo old >work/$f; done && cp -a work other")
			left = at
			d.step = func() bool {
				if left--; left == 0 {
					return assert.NoError(t, errors.Join(os.Rename(d.root+"/work", d.root+"/moved"), os.Symlink("other", d.root+"/work")))
				}
				return true
			}
			require.NoError(t, d.restore(packed, Keep{Excluded: Patterns{"/other"}}), at)
			require.Equal(t, "old\nold\nold\nold", d.sh("cd other && cat file stray sub/file sub/stray"), at)
		}
	}
}

func TestWhatIsMountedOrExcludedStays(t *testing.T) {
	t.Parallel()
	for _, with := range []tools{gnu, busyBox} {
		for _, excluded := range []Patterns{{"/.ssh", "*.log"}, {"/.ssh/mine", "old.log"}} {
			source, d := newDisk(t, with), newDisk(t, with)
			source.sh("mkdir .ssh && echo theirs >.ssh/key && ln .ssh/key linked && echo new | tee new.log config now-a-file")
			d.sh(`mkdir -p .ssh gone/project gone/also part/of now-a-file && echo mine | tee .ssh/mine gone/old.log gone/file part/of/file now-a-file/old.log && : >config`)
			const identities = "stat -c %i gone/project part/of config"
			want := d.sh(identities)
			require.NoError(t, d.restore(source.snapshot(), Keep{Excluded: excluded, MountPoints: []string{"/gone/project", "/config"}, SubPaths: []string{"/part/of"}}))
			require.Equal(t, want, d.sh(identities))
			paths := "./.ssh/mine ./config ./gone/old.log ./gone/project ./linked ./now-a-file/old.log ./part/of"
			if excluded[0] != "/.ssh" {
				paths += " ./.ssh/key ./new.log"
			}
			require.ElementsMatch(t, strings.Fields(paths), strings.Fields(d.sh("find . -type f -o -empty")))
			require.Equal(t, "theirs", d.sh("cat linked"))
			require.Contains(t, d.log.String(), `"now-a-file" in coder/home stays as it is`)
		}
	}
}

func TestAVolumeWithNoRoomIsRefusedBeforeAnythingChanges(t *testing.T) {
	t.Parallel()
	source, d := newDisk(t, gnu), newDisk(t, gnu)
	source.sh("head -c 2000000 /dev/urandom >database")
	d.sh("head -c 2000000 /dev/urandom >database && head -c 1000000 /dev/urandom >stray")
	packed, before := source.snapshot(), d.tree()
	d.capacity = 3500 << 10
	require.ErrorContains(t, d.restore(packed, Keep{}), `"database" takes 1.9 MiB, and there is room for 1.3 MiB beside the file that it replaces`)
	require.Equal(t, before, d.tree())
	d.capacity = 4500 << 10
	require.NoError(t, d.restore(packed, Keep{}), "the stray's room is enough")
	require.Equal(t, source.tree(), d.tree())
}

func TestAVolumeThatIsShortOfInodesIsRestoredInBatches(t *testing.T) {
	t.Parallel()
	const inodes = 400
	source, d := newDisk(t, gnu), newDisk(t, gnu)
	source.sh("for i in $(seq 250); do echo new >$i; done")
	d.sh("for i in $(seq 250); do echo old >$i; done && mkdir cache && cd cache && touch $(seq 149)")
	d.prelude = fmt.Sprintf(`df() { if [ $1 = -Pi ]; then echo; echo disk %d 0 $((%[1]d - $(find . -mindepth 1 | wc -l))); else command df "$@"; fi; }`, inodes)
	d.step = func() bool {
		used := -1
		_ = filepath.WalkDir(d.root, func(string, os.DirEntry, error) error { used++; return nil })
		// This disk lets the survey make the folder that a full one would refuse.
		return assert.LessOrEqual(t, used, inodes+1)
	}
	require.NoError(t, d.restore(source.snapshot(), Keep{}))
	require.Equal(t, source.tree(), d.tree())
}

func TestAScriptThatFailsEndsItsInputAndReadsWhatIsOnItsWay(t *testing.T) {
	t.Parallel()
	d, ended := newDisk(t, gnu), false
	d.prelude = `mkdir() { echo "No space left on device" >&2; return 1; }`
	d.input = func(from io.Reader) io.Reader { return io.MultiReader(from, atEnd(func() { ended = true })) }
	endless := rand.NewChaCha8([32]byte{})
	require.ErrorContains(t, target{Volume: d.volume()}.stage(t.Context(), endless), "No space left on device")
	require.True(t, ended)
}

type atEnd func()

func (f atEnd) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}
