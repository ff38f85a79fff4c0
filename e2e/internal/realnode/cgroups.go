package realnode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	cgroupMounts = "/sys/fs/cgroup"
	// cgroupsFile lists the instance's cgroups, a folder on each line. isolate.sh makes and joins them.
	cgroupsFile = "cgroups"
)

// cgroupDirs returns the folder of a new cgroup in each hierarchy, given the text of /proc/self/cgroup.
// With cgroup v1 each lies below the caller's, whose limits then hold for the pods too. Cgroup v2
// gives no controllers to the children of a cgroup that has processes, so there it lies below the root.
func cgroupDirs(membership, name string) []string {
	var dirs []string
	for line := range strings.Lines(membership) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 && fields[1] != "" {
			dirs = append(dirs, filepath.Join(cgroupMounts, strings.TrimPrefix(fields[1], "name="), fields[2], name))
		}
	}
	if len(dirs) == 0 {
		return []string{filepath.Join(cgroupMounts, name)}
	}
	return dirs
}

func listCgroups(dir, name string) error {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	dirs := cgroupDirs(string(membership), name)
	return os.WriteFile(filepath.Join(dir, cgroupsFile), []byte(strings.Join(dirs, "\n")+"\n"), 0o600)
}

func (i Instance) removeCgroups() error {
	list, err := os.ReadFile(i.Path(cgroupsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(list)) {
		root := strings.TrimSpace(line)
		err := removeCgroup(root)
		// The processes of an instance that has just been killed take a moment to end.
		for deadline := time.Now().Add(time.Minute); errors.Is(err, syscall.EBUSY) && time.Now().Before(deadline); err = removeCgroup(root) {
			time.Sleep(100 * time.Millisecond)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove the cgroup %s: %w", root, err)
		}
	}
	return nil
}

// removeCgroup removes folders alone, the deepest first. A cgroup's files go with it.
func removeCgroup(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, syscall.Rmdir(dir))
	}
	return err
}
