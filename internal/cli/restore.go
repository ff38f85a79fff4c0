package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/data/snapshot"
)

func restoreCommand() *serpent.Command {
	var f archiveFlags
	return &serpent.Command{
		Use:   "restore WORKSPACE",
		Short: "Bring a snapshot into a running workspace, its own or another.",
		Long: "This uses your `coder login`. It checks the whole archive, shows what it will replace, and asks. " +
			"An archive from a pipe is first kept in a private temporary file.",
		Middleware: takesArgs(1),
		Options: append(f.options("The archive to read, or - for standard input."),
			serpent.Option{
				Flag: "with-logins", Value: serpent.BoolOf(&f.choice.WithLogins),
				Description: "Restore the logins and keys in a home, such as ~/.ssh, also if the snapshot is of another owner's workspace.",
			}),
		Handler: f.restore,
	}
}

func (f *archiveFlags) restore(inv *serpent.Invocation) error {
	input, answers := inv.Stdin, inv.Stdin
	if f.file != standardStream {
		file, err := os.Open(f.file)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	} else if !f.yes {
		terminal, err := os.Open("/dev/tty")
		if err != nil {
			return errors.New("the archive is on standard input, and there is no terminal on which to ask; add --yes")
		}
		defer terminal.Close()
		answers = terminal
	}
	outliveTheTerminal()
	first, again, err := readTwice(input)
	if err != nil {
		return err
	}
	defer again.discard()
	verified := inBackground(func() (*snapshot.Archive, error) { return snapshot.Verify(first) })
	return f.withCluster(inv, func(ctx context.Context, cluster snapshot.Cluster) error {
		fmt.Fprintln(inv.Stderr, "Checking the snapshot")
		unmount := cluster.MountAhead(ctx, f.choice)
		defer unmount()
		archive, err := verified(ctx)
		if err != nil {
			return fmt.Errorf("%w. Nothing was replaced", err)
		}
		// The other end of a pipe resumes its workloads before it ends.
		if _, err := io.Copy(io.Discard, first); err != nil {
			return err
		}
		plan, err := cluster.Plan(ctx, archive, f.choice)
		if err != nil {
			return fmt.Errorf("%w. Nothing was replaced", err)
		}
		if plan.Show(inv.Stderr); !f.yes && !agrees(ctx, inv.Stderr, answers) {
			return errors.New("nothing was replaced; answer yes, or add --yes")
		}
		return unlessInterrupted(inv, plan.Restore(ctx, io.NewSectionReader(again, again.start, math.MaxInt64)), "the restore is incomplete; run it again")
	})
}

// rereadable is where an input can be read a second time.
type rereadable struct {
	*os.File
	start int64
	// discard removes the file if it is a copy. The input itself is for its owner to close.
	discard func()
}

// readTwice returns an input for its first reading, which copies it unless it is a regular file.
func readTwice(input io.Reader) (first io.Reader, again rereadable, err error) {
	if file, ok := input.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			start, err := file.Seek(0, io.SeekCurrent)
			return file, rereadable{File: file, start: start, discard: func() {}}, err
		}
	}
	if again.File, err = os.CreateTemp("", "provisionerd-restore-*"); err != nil {
		return nil, again, fmt.Errorf("keep the archive for its second reading, in the folder that TMPDIR names: %w", err)
	}
	// Where an open file can lose its name, not even a kill leaves the copy behind.
	named := os.Remove(again.Name()) != nil
	again.discard = func() {
		if _ = again.Close(); named {
			_ = os.Remove(again.Name())
		}
	}
	return io.TeeReader(input, again), again, nil
}

// inBackground begins a read that cannot be canceled, and returns a wait for it that can.
func inBackground[T any](work func() (T, error)) func(context.Context) (T, error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	return func(ctx context.Context) (none T, _ error) {
		select {
		case <-ctx.Done():
			return none, errors.New("interrupted")
		case err := <-done:
			return result, err
		}
	}
}

func agrees(ctx context.Context, questions io.Writer, answers io.Reader) bool {
	fmt.Fprint(questions, "Go on? (yes/no) ")
	answer, _ := inBackground(func() (string, error) { return bufio.NewReader(answers).ReadString('\n') })(ctx)
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "yes" || answer == "y"
}
