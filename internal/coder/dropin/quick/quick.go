// Package quick is the part of the drop-in that needs no engine: Terraform's version, what
// plan and apply have left to be shown, and the way to the real Terraform.
//
// Coder runs its terraform 13 times for a build, and ten of those runs only ask such questions. Initializing
// the engine's libraries takes far longer than the answers, so this package answers before most of that. Go
// initializes first the package that sorts first by its path, of those whose imports are done. So this
// one must import little beyond the standard library.
package quick

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// providersDir is made by the real Terraform's init, and never by ours.
const providersDir = ".terraform/providers"

func init() { //nolint:gochecknoinits // Nothing else runs before the other packages' initialization.
	if !Named(os.Args[0]) {
		return
	}
	if answer := answerTo(os.Args[1:]); answer != nil {
		os.Exit(Conclude(os.Stderr, func() (int, error) { return answer(context.Background(), os.Stdout) }))
	}
}

// Named tells whether a program was started under Terraform's name.
func Named(program string) bool {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") == "terraform"
}

// Conclude runs a command, prints its error, and returns the exit code.
func Conclude(stderr io.Writer, command func() (int, error)) int {
	code, err := command()
	if err != nil {
		fmt.Fprintln(stderr, "Error:", err)
		return 1
	}
	return code
}

// answerTo returns nil for a command that needs the engine, if only to read whose the template is.
func answerTo(args []string) func(context.Context, io.Writer) (int, error) {
	switch {
	case slices.Equal(args, []string{"version", "-json"}):
		return version
	case len(args) == 0 || !IsQuestion(args[0]):
		return nil
	case exists(GraphFile):
		return func(_ context.Context, stdout io.Writer) (int, error) { return 0, Show(args, stdout) }
	case exists(providersDir):
		return func(ctx context.Context, _ io.Writer) (int, error) { return RunReal(ctx, args) }
	default:
		return nil
	}
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
