package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/coder/serpent"
	"golang.org/x/term"
)

func snapshotCommand() *serpent.Command {
	var f archiveFlags
	return &serpent.Command{
		Use:   "snapshot WORKSPACE",
		Short: "Write a running workspace's objects and files to an archive.",
		Long: "This uses your `coder login`. Workloads that write to a claim are paused while it is read. " +
			"To clone a workspace, run `provisionerd snapshot A --file - | provisionerd restore B --file -`.",
		Middleware: takesArgs(1),
		Options:    f.options("The archive to write, or - for standard output."),
		Handler:    f.snapshot,
	}
}

// outliveTheTerminal keeps a closed pipe or terminal from killing the command before it has resumed the workloads.
func outliveTheTerminal() { signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP) }

func (f *archiveFlags) snapshot(inv *serpent.Invocation) error {
	if file, ok := inv.Stdout.(*os.File); ok && f.file == standardStream && term.IsTerminal(int(file.Fd())) {
		return errors.New("standard output is a terminal; give --file a name, or add a pipe")
	}
	outliveTheTerminal()
	var secrets bool
	take := func(to io.Writer) error {
		cluster, hangUp, err := f.connect(inv)
		if err != nil {
			return err
		}
		defer hangUp()
		secrets, err = cluster.Take(inv.Context(), f.choice, to)
		return err
	}
	write, keep := writePrivately, "Only you can read "+f.file+". Keep it so"
	if f.file == standardStream {
		write, keep = func(_ string, fill func(io.Writer) error) error { return fill(inv.Stdout) }, "Keep it private"
	}
	if err := write(f.file, take); err != nil {
		return unlessInterrupted(inv, err, "the snapshot is incomplete, and cannot be restored")
	}
	holds := "whatever keys and logins your files have"
	if secrets {
		holds = "your Secrets in clear, and " + holds
	}
	fmt.Fprintf(inv.Stderr, "The snapshot is complete. %s: it holds %s.\n", keep, holds)
	return nil
}

// unlessInterrupted says first that Ctrl+C was the cause of an error.
func unlessInterrupted(inv *serpent.Invocation, err error, outcome string) error {
	if inv.Context().Err() == nil {
		return err
	}
	return fmt.Errorf("interrupted: %s (%w)", outcome, err)
}

// writePrivately replaces a file only once its successor is whole. A pipe or a device is written as it is.
func writePrivately(name string, fill func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(file), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*.part")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(fill(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}
