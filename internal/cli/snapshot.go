package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/coder/serpent"
	"golang.org/x/term"

	"github.com/coder-vcluster/provisionerd/internal/data/snapshot"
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
	var summary snapshot.Summary
	take := func(to io.Writer) error {
		return f.withCluster(inv, func(ctx context.Context, cluster snapshot.Cluster) (err error) {
			if err := f.checkRestored(ctx, inv, cluster); err != nil {
				return err
			}
			summary, err = cluster.Snapshot(ctx, f.choice, to)
			return err
		})
	}
	write, keep := writePrivately, "Only you can read "+f.file+". Keep it so"
	if f.file == standardStream {
		write, keep = func(_ string, fill func(io.Writer) error) error { return fill(inv.Stdout) }, "Keep it private"
	}
	if err := write(f.file, take); err != nil {
		return unlessInterrupted(inv, err, "the snapshot is incomplete, and cannot be restored")
	}
	holds := "whatever keys and logins your files have"
	if summary.Secrets {
		holds = "your Secrets in clear, and " + holds
	}
	outcome := "The snapshot is complete."
	if summary.Incomplete {
		outcome = "The snapshot is written, but lacks the objects that the warnings above name."
	}
	fmt.Fprintf(inv.Stderr, "%s %s: it holds %s.\n", outcome, keep, holds)
	return nil
}

// checkRestored warns of a restore that has not finished, and then asks before a file is replaced, which may be the only good copy.
func (f *archiveFlags) checkRestored(ctx context.Context, inv *serpent.Invocation, cluster snapshot.Cluster) error {
	unfinished, err := cluster.UnfinishedRestores(ctx)
	if err != nil || len(unfinished) == 0 {
		return err
	}
	// The answer may be no, and nothing is to stay paused even then.
	if err := cluster.Recover(ctx); err != nil {
		return err
	}
	for _, restore := range unfinished {
		cluster.Report.Warnf("%s. Run it again to finish it.", restore)
	}
	if info, _ := os.Stat(f.file); f.yes || f.file == standardStream || info == nil || !info.Mode().IsRegular() {
		return nil
	}
	fmt.Fprintf(inv.Stderr, "This would replace %s, which may be the only good copy, with the half-restored workspace. ", f.file)
	if !agrees(ctx, inv.Stderr, inv.Stdin) {
		return fmt.Errorf("%s was not replaced; finish the restore, name another file, or add --yes", f.file)
	}
	return nil
}

// unlessInterrupted says first that Ctrl+C was the cause of an error.
func unlessInterrupted(inv *serpent.Invocation, err error, outcome string) error {
	if err == nil || inv.Context().Err() == nil {
		return err
	}
	return fmt.Errorf("interrupted: %s (%w)", outcome, err)
}
