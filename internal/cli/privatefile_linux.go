package cli

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// createUnnamed makes a private file in a folder, which has no name until link gives it one. Not every file system can.
func createUnnamed(folder string) (_ *os.File, link func(name string) error, _ error) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		return nil, nil, err
	}
	file, err := os.OpenFile(folder, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	return file, func(name string) error {
		return os.NewSyscallError("link "+name, unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(file.Fd())), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW))
	}, err
}
