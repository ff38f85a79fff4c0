//go:build unix

package kubeconfig_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMergeKeepsTheFilesOwner(t *testing.T) {
	// Root can give the file away. Anyone else can give it one of their other groups.
	user, group := 4242, 4343
	if os.Geteuid() != 0 {
		groups, err := os.Getgroups()
		require.NoError(t, err)
		user, group = os.Geteuid(), os.Getegid()
		for _, other := range groups {
			if other != os.Getegid() {
				group = other
			}
		}
	}
	path := fileWith(t, theirs)
	require.NoError(t, os.Chown(path, user, group))
	require.NoError(t, merge(t, contextFor(t, coderURL), path))
	var stat syscall.Stat_t
	require.NoError(t, syscall.Stat(path, &stat))
	require.Equal(t, []int{user, group}, []int{int(stat.Uid), int(stat.Gid)})
}

func TestMergeDoesNotPartHardLinks(t *testing.T) {
	path := fileWith(t, theirs)
	require.NoError(t, os.Link(path, path+".twin"))
	require.ErrorContains(t, merge(t, contextFor(t, coderURL), path), "hard link")
	require.Equal(t, theirs, read(t, path))
}
