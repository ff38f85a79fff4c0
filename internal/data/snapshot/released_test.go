package snapshot

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Release 5784a77 wrote the archive, of a workspace in the sandbox. It never changes.
func TestTheReleasesSnapshotOpensWhole(t *testing.T) {
	file, err := os.Open("testdata/5784a77.snapshot")
	require.NoError(t, err)
	defer file.Close()
	archive, err := Verify(file)
	require.NoError(t, err)

	require.Equal(t, []string{"admin/dev", "7c8b9f58-3134-4399-b951-9e832293ec9d", "coder"}, []string{archive.Workspace, archive.WorkspaceID, archive.Namespace})
	require.Len(t, archive.Claims, 2)
	require.Equal(t, []string{"apps/data", "coder/home"}, []string{nameOf(archive.Claims[0]), nameOf(archive.Claims[1])})
	require.Equal(t, 5, archive.files[1].count, "the root, a folder, a file, a hard link and a symbolic link")
	require.Len(t, archive.objects, 8)
	require.Equal(t, "a2VwdA==", text(archive.objects[2], "data", "password"))
}
