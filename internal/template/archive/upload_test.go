package archive_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

func TestAFolderIsSeenAsCodersUploadSeesIt(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, size int) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), make([]byte, size), 0o600))
	}
	write("main.tf", 1)
	write("chart/.helmignore", 1)
	write(".terraform/provider", 2<<20)
	require.Equal(t, []string{"chart/.helmignore"}, archive.Hidden(dir))
	require.NoError(t, archive.CheckUpload(dir))
	write("chart/large", 1<<20)
	require.ErrorContains(t, archive.CheckUpload(dir), "at most 1024 KiB")
}
