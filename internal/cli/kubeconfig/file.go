package kubeconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/natefinch/atomic"
)

const (
	// lockTimeout is far longer than any program needs to write a kubeconfig.
	lockTimeout  = 10 * time.Second
	lockInterval = 10 * time.Millisecond
	// maxLinks is where Linux, too, takes a chain of links for a loop.
	maxLinks = 40
)

// updateFile changes the content of a file, which need not exist, and nothing
// else about it: links to it, its mode and its owner stay.
func updateFile(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	target, err := followLinks(path)
	if err != nil {
		return err
	}
	if stat, err := os.Stat(target); err == nil && !stat.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; choose one with --file", path)
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	// kubectl locks the name that it was given, which may be the link's or the file's.
	names := []string{path}
	if target != path {
		names = append(names, target)
	}
	for _, name := range names {
		unlock, err := lock(ctx, name)
		if err != nil {
			return err
		}
		defer unlock()
	}

	text, err := os.ReadFile(target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if text, err = change(text); err == nil {
		err = write(target, text)
	}
	if err != nil {
		return fmt.Errorf("%s is left as it was: %w", path, err)
	}
	return nil
}

// followLinks returns the file that a path leads to, even if that does not exist yet.
func followLinks(path string) (string, error) {
	name := path
	for range maxLinks {
		if stat, err := os.Lstat(name); err != nil || stat.Mode()&fs.ModeSymlink == 0 {
			return name, nil //nolint:nilerr // What is wrong with the file shows when it is read.
		}
		target, err := os.Readlink(name)
		if err != nil {
			return "", err
		}
		if !filepath.IsAbs(target) {
			// The target's ".." counts from the folder's real place.
			dir, err := filepath.EvalSymlinks(filepath.Dir(name))
			if err != nil {
				return "", err
			}
			target = filepath.Join(dir, target)
		}
		name = target
	}
	return "", fmt.Errorf("%s is a link that leads in a circle", path)
}

func sameFile(a, b string) bool {
	statA, errA := os.Stat(a)
	statB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(statA, statB)
	}
	absA, errA := filepath.Abs(a)
	absB, errB := filepath.Abs(b)
	return errA == nil && errB == nil && absA == absB
}

// lock takes the lock that kubectl takes, and waits while another program has it.
func lock(ctx context.Context, path string) (unlock func(), _ error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	for {
		file, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err == nil {
			_ = file.Close()
			return func() { _ = os.Remove(file.Name()) }, nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		select {
		case <-time.After(lockInterval):
		case <-ctx.Done():
			return nil, fmt.Errorf("another program is changing %s; try again, or if none is, remove %[1]s.lock", path)
		}
	}
}

// write replaces a file in one step, so that no reader and no crash finds half of it.
func write(path string, text []byte) error {
	old, err := os.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if old != nil {
		if old.Mode().Perm()&0o200 == 0 {
			return errors.New("it is read-only")
		}
		if err := errors.Join(takeOver(draft, old), draft.Chmod(old.Mode())); err != nil {
			return err
		}
	}
	if _, err := draft.Write(text); err != nil {
		return err
	}
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return atomic.ReplaceFile(draft.Name(), path)
}
