package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFileIsReplacedWholeAndLeavesNoParts(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "dev.snapshot")
	for _, old := range []string{name, name + ".123.part", name + ".notes.part"} {
		require.NoError(t, errors.Join(os.WriteFile(old, []byte("old"), 0o644), os.Chtimes(old, time.Unix(1e9, 0), time.Unix(1e9, 0))))
	}
	requireFiles := func(content string, others ...string) {
		t.Helper()
		found, err := filepath.Glob(name + ".*")
		require.NoError(t, err)
		require.Equal(t, others, found)
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		require.Equal(t, content, string(text))
	}
	require.ErrorIs(t, writePrivately(name, func(io.Writer) error { return io.ErrClosedPipe }), io.ErrClosedPipe)
	requireFiles("old", name+".123.part", name+".notes.part")
	require.NoError(t, writePrivately(name, func(to io.Writer) error {
		_, err := io.WriteString(to, "new")
		if runtime.GOOS == "linux" {
			requireFiles("old", name+".123.part", name+".notes.part") // This is what a kill would leave.
		}
		return err
	}))
	requireFiles("new", name+".notes.part")
}

func TestAnArchiveOnStandardInputIsLeftOpen(t *testing.T) {
	t.Parallel()
	input, err := os.Create(filepath.Join(t.TempDir(), "dev.snapshot"))
	require.NoError(t, err)
	_, again, err := readTwice(input)
	require.NoError(t, err)
	again.discard()
	require.NoError(t, input.Close(), "the command line's library closes its input, and fails the command if that is closed already")
}

func TestWorkEndsSoonAfterItsWorkspaceIsStopped(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		began, stopped, givenUp := time.Now(), errors.New("stopped"), make(chan struct{})
		defer close(givenUp)
		err := whileRunning(t.Context(), func(context.Context) error {
			if time.Since(began) < time.Minute {
				return nil
			}
			return stopped
		}, func(ctx context.Context) error {
			<-ctx.Done()
			<-givenUp
			return ctx.Err()
		})
		require.ErrorIs(t, err, stopped)
		require.Equal(t, time.Minute+tidyTime, time.Since(began))
	})
}
