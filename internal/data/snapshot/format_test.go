package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

var update = flag.Bool("update", false, "write the golden archive of a new format")

func parse(t *testing.T, text string) []*kube.Object {
	objects, err := spec.ParseObjects(text)
	require.NoError(t, err)
	return objects
}

func packed(t *testing.T, entries ...tar.Header) []byte {
	var buffer bytes.Buffer
	text := gzip.NewWriter(&buffer)
	files := tar.NewWriter(text)
	for _, entry := range entries {
		require.NoError(t, files.WriteHeader(&entry))
		_, err := io.CopyN(files, rand.NewChaCha8([32]byte{}), entry.Size)
		require.NoError(t, err)
	}
	require.NoError(t, files.Close())
	require.NoError(t, text.Close())
	return buffer.Bytes()
}

var password = Password{Claim: "coder/home", Holder: spec.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "coder", Name: "db"}, Entry: "password", Check: "abcd"}

func archiveOf(t *testing.T, files []byte) []byte {
	var buffer bytes.Buffer
	claims := parse(t, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: coder, name: home}}")
	archive, err := newWriter(&buffer, Header{
		Created: time.Unix(1e9, 0).UTC(), Workspace: "owner/dev", WorkspaceID: "id", Namespace: "coder", Claims: claims,
		Exclude: []string{".cache"}, Missing: []string{"a kind"}, Passwords: []Password{password},
	})
	require.NoError(t, err)
	require.NoError(t, archive.add(objectsPart, func(to io.Writer) error {
		return writeObjects(to, parse(t, "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: a}, data: {b: c}}"))
	}))
	require.NoError(t, archive.add(filesPart(claims[0]), func(to io.Writer) error {
		_, err := to.Write(files)
		return err
	}))
	require.NoError(t, archive.finish())
	return buffer.Bytes()
}

func members(t *testing.T, archive []byte) (names []string) {
	entries := tar.NewReader(bytes.NewReader(archive))
	for entry, err := entries.Next(); err != io.EOF; entry, err = entries.Next() {
		require.NoError(t, err)
		names = append(names, entry.Name)
	}
	return names
}

func TestAnArchiveOfEachFormatOpensWhole(t *testing.T) {
	golden := func(format int) string { return fmt.Sprintf("testdata/format-%d.tar", format) }
	files := packed(t, tar.Header{Name: "./", Typeflag: tar.TypeDir}, tar.Header{Name: "./file", Size: 5}, tar.Header{Name: "./link", Typeflag: tar.TypeSymlink, Linkname: "/etc"})
	if *update {
		require.NoError(t, os.WriteFile(golden(Format), archiveOf(t, files), 0o600))
	}
	archives := [][]byte{archiveOf(t, files)}
	for format := 1; format <= Format; format++ {
		stored, err := os.ReadFile(golden(format))
		require.NoError(t, err)
		archives = append(archives, stored)
	}
	for _, data := range archives {
		archive, err := Verify(bytes.NewReader(data))
		require.NoError(t, err)
		require.Equal(t, []string{"provisionerd-snapshot.json", "objects.jsonl.gz/00000000", "claims/coder/home.tar.gz/00000000", "sha256"}, members(t, data))
		require.Equal(t, []string{"owner/dev", "id", "coder", "coder/home"}, []string{archive.Workspace, archive.WorkspaceID, archive.Namespace, nameOf(archive.Claims[0])})
		require.Equal(t, "c", text(archive.objects[0], "data", "b"))
		require.Equal(t, 3, archive.files[0].count)
		require.EqualValues(t, 2*transfer.BlockSize, archive.files[0].size)
		if archive.Format > 1 {
			require.Equal(t, []string{".cache", "a kind"}, slices.Concat(archive.Exclude, archive.Missing))
			require.Equal(t, []Password{password}, archive.Passwords)
		}
	}
}

func TestAnArchiveThatIsCutOrChangedAnywhereIsRefused(t *testing.T) {
	whole := archiveOf(t, packed(t, tar.Header{Name: "./file", Size: pieceSize + 9}))
	want, err := Verify(bytes.NewReader(whole))
	require.NoError(t, err)
	// The checksum's padding and tar's two closing blocks carry nothing.
	end := len(whole) - 1024 - 448
	places := []int{0, end - 1}
	random := rand.New(rand.NewPCG(1, 2))
	for range 25 {
		places = append(places, random.IntN(4096), random.IntN(end), end-1-random.IntN(2048))
	}
	for _, at := range places {
		_, err := Verify(bytes.NewReader(whole[:at]))
		require.ErrorContains(t, err, "cut off", at)

		changed := bytes.Clone(whole)
		changed[at] ^= 0x10
		// A change in tar's padding loses nothing.
		if got, err := Verify(bytes.NewReader(changed)); err == nil {
			require.Zero(t, whole[at], at)
			require.Equal(t, want, got)
		}
	}
}

func TestWhatIsNoArchiveOfThisReleaseIsNamed(t *testing.T) {
	newer := bytes.Replace(archiveOf(t, packed(t)), fmt.Appendf(nil, `{"format":%d,"created"`, Format), fmt.Appendf(nil, `{"format":%d,"claims" `, Format+1), 1)
	for refusal, data := range map[string][]byte{"newer release": newer, "not a snapshot": packed(t, tar.Header{Name: "a", Size: 999})} {
		_, err := Verify(bytes.NewReader(data))
		require.ErrorContains(t, err, refusal)
	}
}

func TestNoEntryMayLeaveItsVolume(t *testing.T) {
	link := tar.Header{Name: "./out", Typeflag: tar.TypeSymlink, Linkname: "/etc"}
	for name, entries := range map[string][]tar.Header{
		"absolute":               {{Name: "/etc/passwd"}},
		"climbing":               {{Name: "./a/../../b"}},
		"through a link":         {link, {Name: "out//passwd"}},
		"onto a link":            {link, {Name: "./out"}},
		"through a link's link":  {link, {Name: "./also", Typeflag: tar.TypeLink, Linkname: "./out"}, {Name: "./also/passwd"}},
		"a hard link out":        {{Name: "./a", Typeflag: tar.TypeLink, Linkname: "../../etc/passwd"}},
		"a hard link past a one": {link, {Name: "./a", Typeflag: tar.TypeLink, Linkname: "./out/passwd"}},
	} {
		_, err := Verify(bytes.NewReader(archiveOf(t, packed(t, entries...))))
		require.ErrorContains(t, err, "outside the volume", name)
	}
}
