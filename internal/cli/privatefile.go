package cli

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// writePrivately replaces a file only once its successor is whole. A pipe or a device is written as it is.
func writePrivately(name string, fill func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(file), file.Close())
	}
	began, part := time.Now(), name+"."+strconv.FormatUint(rand.Uint64(), 10)+".part"
	// Where a file can be written before it has a name, not even a kill leaves a part behind.
	file, link, err := createUnnamed(filepath.Dir(name))
	if err != nil {
		link = func(string) error { return nil }
		if file, err = os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return fmt.Errorf("write %s: %w", name, errors.Unwrap(err))
		}
	}
	defer os.Remove(part)
	if err = errors.Join(fill(file), file.Sync()); err == nil {
		err = link(part)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(part, name); err != nil {
		return err
	}
	removeParts(name, began)
	return nil
}

// removeParts deletes what killed commands have left of a file. A command that still runs has written to its part since.
func removeParts(name string, since time.Time) {
	isPart := regexp.MustCompile(`^\.\d+\.part$`).MatchString
	entries, _ := os.ReadDir(filepath.Dir(name))
	for _, entry := range entries {
		rest, found := strings.CutPrefix(entry.Name(), filepath.Base(name))
		if !found || !isPart(rest) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.ModTime().Before(since) {
			_ = os.Remove(name + rest) // It does no harm but to take room.
		}
	}
}
