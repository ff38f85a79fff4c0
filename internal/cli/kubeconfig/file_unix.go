//go:build unix

package kubeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// takeOver gives the file that is to replace another that one's owner and group.
func takeOver(draft *os.File, old fs.FileInfo) error {
	stat, ok := old.Sys().(*syscall.Stat_t)
	if !ok {
		return nil
	}
	if stat.Nlink > 1 {
		return errors.New("it has a hard link, which would keep the old content; merge into another file with --file")
	}
	if err := draft.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
		return fmt.Errorf("it would lose its owner or group; merge as its owner, or into another file with --file: %w", err)
	}
	return nil
}
