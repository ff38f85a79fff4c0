package archive_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

func TestLinksStayInsideTheirOwnArchive(t *testing.T) {
	module, err := archive.Read(tarOf(t,
		file("sub/own", "own"), link("sub/top", ".."), link("inside", "sub/top/sub/own"),
		link("relative", "../secret"), link("absolute", "/secret"), link("chained", "sub/top/../secret"), link("loop", "loop"),
	))
	require.NoError(t, err)
	files, err := archive.Read(tarOf(t, file("secret", "secret")))
	require.NoError(t, err)
	require.NoError(t, files.Mount("module", module))

	requireContent(t, files, "module/inside", "own")
	for _, name := range []string{"relative", "absolute", "chained"} {
		_, err := files.ReadFile("module/" + name)
		require.ErrorIs(t, err, archive.ErrOutside, name)
	}
	_, err = files.ReadFile("module/loop")
	require.ErrorContains(t, err, "too many levels")
	_, err = files.ReadFile("module/../secret")
	require.ErrorIs(t, err, fs.ErrInvalid)

	sub, err := files.Folder("module/sub")
	require.NoError(t, err)
	_, err = sub.ReadDir("top")
	require.ErrorIs(t, err, archive.ErrOutside)
}

func TestReadingAFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "template")
	for _, name := range []string{
		"../secret", "main.tf", "a.auto.tfvars", "sub/a.auto.tfvars", "sub/.hidden", "terraform.tfstate", "terraform.tfplan", ".git/config",
		".terraform.lock.hcl", ".terraform/providers/p", ".terraform/modules/m/main.tf", ".terraform/modules/m/.git/config",
	} {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte("x"), 0o600))
	}
	require.NoError(t, os.Symlink("../secret", filepath.Join(dir, "relative")))
	require.NoError(t, os.Symlink(filepath.Join(dir, "../secret"), filepath.Join(dir, "absolute")))

	readable := func(files *archive.Files, err error) (names []string) {
		require.NoError(t, err)
		require.NoError(t, fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
			if _, err := files.ReadFile(name); err == nil {
				names = append(names, name)
			}
			return err
		}))
		return names
	}
	require.Equal(t, []string{".terraform.lock.hcl", "a.auto.tfvars", "main.tf", "terraform.tfplan"}, readable(archive.ReadDir(dir)))
	require.Equal(t, []string{
		".terraform/modules/m/main.tf", ".terraform.lock.hcl", "a.auto.tfvars", "main.tf", "sub/.hidden", "sub/a.auto.tfvars",
	}, readable(archive.ReadWorkDir(dir)))
}
