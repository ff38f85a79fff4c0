package archive_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

type entry struct {
	tar.Header
	content string
}

func file(name, content string) entry {
	return entry{Header: tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}, content: content}
}

func link(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
}

func hardLink(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
}

func tarOf(tb testing.TB, entries ...entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		require.NoError(tb, w.WriteHeader(&e.Header))
		_, err := w.Write([]byte(e.content))
		require.NoError(tb, err)
	}
	require.NoError(tb, w.Close())
	return out.Bytes()
}

func gzipOf(tb testing.TB, data []byte) []byte {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	require.NoError(tb, err)
	_, err = w.Write(data)
	require.NoError(tb, err)
	require.NoError(tb, w.Close())
	return out.Bytes()
}

func zipOf(tb testing.TB, entries ...entry) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.Name}
		header.SetMode(e.FileInfo().Mode())
		content, err := w.CreateHeader(header)
		require.NoError(tb, err)
		_, err = content.Write([]byte(e.content + e.Linkname))
		require.NoError(tb, err)
	}
	require.NoError(tb, w.Close())
	return out.Bytes()
}

func requireContent(t *testing.T, files fs.FS, name, want string) {
	t.Helper()
	got, err := fs.ReadFile(files, name)
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

func TestEveryFormatGivesTheSameFileSystem(t *testing.T) {
	script := file("bin/run.sh", "echo")
	script.Mode = 0o4775
	entries := []entry{file("./main.tf", "root"), file(`windows\a.tf`, "a"), file("empty", ""), script, link("bin/alias", "../main.tf")}
	for format, data := range map[string][]byte{
		"tar": tarOf(t, entries...), "tar.gz": gzipOf(t, tarOf(t, entries...)), "zip": zipOf(t, entries...),
	} {
		t.Run(format, func(t *testing.T) {
			files, err := archive.ReadPackage(ram.Account{}, data)
			require.NoError(t, err)
			require.NoError(t, fstest.TestFS(files, "main.tf", "windows/a.tf", "empty", "bin/run.sh", "bin/alias"))
			requireContent(t, files, "bin/alias", "root")
			stat, err := files.Stat("bin/run.sh")
			require.NoError(t, err)
			require.Equal(t, fs.FileMode(0o755), stat.Mode())
		})
	}
}

func TestLaterEntriesReplaceAndHardLinksCopy(t *testing.T) {
	files, err := archive.Read(tarOf(t, file("a", "old"), hardLink("b", "a"), file("a", "new")))
	require.NoError(t, err)
	requireContent(t, files, "a", "new")
	requireContent(t, files, "b", "old")
}

func TestBadArchivesAreRefusedWithTheCause(t *testing.T) {
	whole := gzipOf(t, tarOf(t, file("a", "content")))
	badSum := bytes.Clone(whole)
	badSum[len(badSum)-6] ^= 1
	for name, tc := range map[string]struct {
		data []byte
		want string
	}{
		"parent path":          {tarOf(t, file("a/../../b", "")), `"a/../../b" leads outside`},
		"absolute path":        {tarOf(t, file("/b", "")), `"/b" leads outside`},
		"backslashes":          {zipOf(t, file(`..\b`, "")), "leads outside"},
		"write through a link": {tarOf(t, link("a", ".."), file("a/b", "")), `needs "a" to be a folder`},
		"hard link outside":    {tarOf(t, hardLink("a", "../b")), "does not lead to a file inside"},
		"file over a folder":   {tarOf(t, file("a/b", ""), file("a", "")), "both a file and a folder"},
		"cut short":            {tarOf(t, file("a", "content"))[:515], `read "a"`},
		"wrong checksum":       {badSum, "damaged"},
		"altered zip":          {bytes.Replace(zipOf(t, file("a", "content")), []byte("content"), []byte("CONTENT"), 1), "checksum"},
		"a web page":           {[]byte("<html>"), "not a zip"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := archive.ReadPackage(ram.Account{}, tc.data)
			require.ErrorContains(t, err, tc.want)
		})
	}
}

func TestLimits(t *testing.T) {
	many := func(count int) (entries []entry) {
		for i := range count {
			entries = append(entries, file(fmt.Sprint(i), ""))
		}
		return entries
	}
	largest := file("a", strings.Repeat("x", archive.MaxFileBytes))
	var claim bytes.Buffer
	require.NoError(t, tar.NewWriter(&claim).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 32}))
	var deep []entry
	for i := range 50 {
		deep = append(deep, file(fmt.Sprint(i, strings.Repeat("/d", 450)), ""))
	}

	for name, tc := range map[string]struct {
		data []byte
		want string
	}{
		"a claimed size":     {claim.Bytes(), "20 MiB for one file"},
		"the sum of files":   {tarOf(t, largest, hardLink("b", "a"), hardLink("c", "a"), hardLink("d", "a")), "64 MiB in all"},
		"tar entries":        {tarOf(t, many(archive.MaxEntries+1)...), "number of files"},
		"zip entries":        {zipOf(t, many(archive.MaxEntries+1)...), "number of files"},
		"implied folders":    {tarOf(t, deep...), "number of files"},
		"a path":             {tarOf(t, file(strings.Repeat("d/", 600)+"f", "")), "bytes for a path"},
		"a link's target":    {tarOf(t, link("a", strings.Repeat("d/", 600))), "bytes for a path"},
		"endless zero bytes": {bytes.Repeat(gzipOf(t, make([]byte, 1<<20)), 200), "the archive is over"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := archive.ReadPackage(ram.Account{}, tc.data)
			require.ErrorIs(t, err, archive.ErrLimit)
			require.ErrorContains(t, err, tc.want)
		})
	}

	_, err := archive.Read(tarOf(t, append(many(archive.MaxEntries-1), largest)...))
	require.NoError(t, err, "an archive exactly at the limits")
}

// FuzzReadPackage mounts whatever is accepted beside a file that must stay out of its reach.
func FuzzReadPackage(f *testing.F) {
	entries := []entry{file("a/main.tf", "x"), link("a/up", "../../outside"), link("b", "a"), link("loop", "loop")}
	f.Add(tarOf(f, append(entries, hardLink("c", "b/main.tf"))...))
	f.Add(gzipOf(f, tarOf(f, entries...)))
	f.Add(zipOf(f, entries...))
	f.Fuzz(func(t *testing.T, data []byte) {
		pkg, err := archive.ReadPackage(ram.Account{}, data)
		if err != nil {
			return
		}
		require.LessOrEqual(t, pkg.Size(), int64(archive.MaxBytes))
		files := archive.New()
		require.NoError(t, files.WriteFile("outside", nil, 0))
		require.NoError(t, files.Mount("module", pkg))
		require.NoError(t, fs.WalkDir(files, "module", func(name string, found fs.DirEntry, err error) error {
			_, readErr := files.ReadFile(name)
			_, _ = files.ReadFile(name + "/outside")
			if found.Type().IsRegular() {
				return readErr
			}
			return err
		}))
		require.False(t, files.WasRead("outside"))
	})
}
