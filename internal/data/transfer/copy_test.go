//go:build linux

package transfer

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// acl gives user 4321 all rights, as Linux stores that.
const acl = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x07\x00\xe1\x10\x00\x00" +
	"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x07\x00\xff\xff\xff\xff" + "\x20\x00\x05\x00\xff\xff\xff\xff"

func (d *disk) set(name, attribute, value string) {
	require.NoError(d.t, unix.Setxattr(filepath.Join(d.root, name), attribute, []byte(value), 0), "the folder that TMPDIR names must keep extended attributes and ACLs")
}

// attributes returns those of the tests, for every path.
func (d *disk) attributes() map[string]string {
	found, value := map[string]string{}, make([]byte, 256)
	for name := range d.tree() {
		for _, attribute := range []string{"user.a=b", "user.empty", "system.posix_acl_access", "system.posix_acl_default"} {
			if n, err := unix.Lgetxattr(d.root+name, attribute, value); err == nil {
				found[name+" "+attribute] = string(value[:n])
			}
		}
	}
	return found
}

// special has files with holes, extended attributes and ACLs.
func special(t *testing.T, with tools) *disk {
	d := newDisk(t, with)
	d.sh(`mkdir shared plain && touch shared/file plain/file && truncate -s 64M empty && echo start >holes &&
		head -c 100000 /dev/urandom | dd of=holes bs=1000 seek=20000 status=none && truncate -s 40M holes && echo end >>holes && ln holes plain/again`)
	for _, name := range []string{"holes", "shared", "plain/file"} {
		d.set(name, "user.a=b", "line\n\x00\xff")
		d.set(name, "user.empty", "")
		d.set(name, "system.posix_acl_access", acl)
	}
	d.set("shared", "system.posix_acl_default", acl)
	require.Len(t, d.attributes(), 13)
	return d
}

func (d *disk) requireLike(source *disk, withAttributes bool) {
	found, _, room := d.look()
	require.Equal(d.t, source.tree(), found)
	require.Less(d.t, room, int64(1<<20))
	if withAttributes {
		require.Equal(d.t, source.attributes(), d.attributes())
	} else {
		require.Contains(d.t, source.log.String()+d.log.String(), "extended attributes or ACLs")
	}
}

func TestHolesAttributesAndACLsAreKept(t *testing.T) {
	t.Parallel()
	for _, from := range []tools{gnu, busyBox} {
		source := special(t, from)
		packed := source.snapshot()
		for _, to := range []tools{gnu, busyBox} {
			for _, capacity := range []int64{0, 450 << 10} {
				t.Run(fmt.Sprint(from, " to ", to, " ", capacity), func(t *testing.T) {
					d := newDisk(t, to)
					d.capacity = capacity
					d.sh("mkdir plain")
					// No new file may inherit these, and the folder that stays must lose them.
					d.set("", "system.posix_acl_default", acl)
					d.set("plain", "system.posix_acl_default", acl)
					d.set("plain", "system.posix_acl_access", acl)
					require.NoError(t, d.restore(packed, Keep{}))
					d.requireLike(source, from == gnu && to == gnu)
				})
			}
		}
		d := newDisk(t, from)
		require.NoError(t, Copy(t.Context(), source.volume(), d.volume()))
		d.requireLike(source, from == gnu)
	}
}

func TestAnArchiveOfTheFirstFormatRestores(t *testing.T) {
	t.Parallel()
	source := newDisk(t, gnu)
	source.plant(7)
	file := filepath.Join(t.TempDir(), "files.tar.gz")
	source.sh("tar -czf '" + file + "' --numeric-owner --exclude=./lost+found --exclude=./" + staging + " .")
	packed, err := os.ReadFile(file)
	require.NoError(t, err)
	for _, with := range []tools{gnu, busyBox} {
		d := newDisk(t, with)
		d.plant(8)
		require.NoError(t, d.restore(packed, Keep{}))
		require.Equal(t, source.tree(), d.tree())
	}
}

func TestACopyIsItsSource(t *testing.T) {
	t.Parallel()
	for seed, with := range []tools{gnu, gnu, busyBox, busyBox} {
		source, d := newDisk(t, with), newDisk(t, with)
		source.plant(uint64(seed))
		d.plant(9)
		source.squashed, d.squashed = seed%2 == 1, seed%2 == 1
		require.NoError(t, Copy(t.Context(), source.volume(), d.volume()))
		require.Equal(t, source.tree(), d.tree())
	}
}

func TestACopyThatDiffersIsNotVerified(t *testing.T) {
	t.Parallel()
	for damage, want := range map[string]DiffersError{
		`echo more >>plain/file`:                     {},
		`chmod 600 shared/file`:                      {},
		`cp -a holes x && mv x plain/again`:          {},
		`cp -p plain/file x && mv x plain/file`:      {Path: "plain/file"},
		`mkdir x && mv shared/* x && mv -T x shared`: {Path: "shared"},
	} {
		source, d := special(t, gnu), newDisk(t, gnu)
		// The commit ends with a sync, once the staging folder is gone.
		d.prelude = "sync() { [ -d " + staging + " ] || { " + damage + "; }; }"
		require.Equal(t, &want, Copy(t.Context(), source.volume(), d.volume()), damage)
	}
}

func TestAFileThatCannotBeReadFailsASnapshotAndOneThatHasGoneDoesNot(t *testing.T) {
	t.Parallel()
	for _, with := range []tools{gnu, busyBox} {
		d := newDisk(t, with)
		d.squashed = true
		d.sh("mkdir folder && touch folder/secret && chmod 0 folder/secret")
		_, err := d.volume().Read(t.Context(), io.Discard, nil, true)
		require.ErrorContains(t, err, "folder/secret", with)

		// tar says the same of a name that it is given as of one that it has listed.
		d.sh("chmod 644 folder/secret")
		volume, _, err := d.volume().inspect(t.Context())
		require.NoError(t, err)
		require.NoError(t, volume.read(t.Context(), io.Discard, nil, true, "./gone"))
		require.Contains(t, d.log.String(), "./gone")
		require.Error(t, volume.read(t.Context(), io.Discard, nil, false, "./gone"))
	}
}

func TestTarLeavesOutWhatARestoreLeavesAlone(t *testing.T) {
	t.Parallel()
	d := newDisk(t, gnu)
	d.sh("mkdir -p go/pkg/x app/go/pkg app/node_modules/x a/b/c lost+found " + staging + " && touch x.log app/y.log app/.log a/b/c/d 'a/[b'")
	written := strings.Fields(`go/pkg node_modules/ *.log ./a/*/[!x] a/*/d`)
	patterns, err := ParsePatterns(written)
	require.NoError(t, err)
	index, err := Scan(bytes.NewReader(d.snapshot(patterns...)))
	require.NoError(t, err)
	var taken []string
	for name := range d.tree() {
		if require.Equal(t, patterns.Covering(name) == "" && name != "/lost+found", index.Has(name), name); index.Has(name) {
			taken = append(taken, name)
		}
	}
	require.ElementsMatch(t, strings.Fields("/go /app /app/go /app/go/pkg /a /a/b /a/[b"), taken)

	for _, bad := range []string{"", ".", "/", "*", ".*", "[", "**/x", "~/x", "../x"} {
		_, err := ParsePatterns([]string{bad})
		require.ErrorContains(t, err, fmt.Sprintf("%q", bad))
	}
}
