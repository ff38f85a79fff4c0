// Package cli is the command line: one file a command. Commands read flags and
// print results; the work is done in other packages.
package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/coder/serpent"
)

// Root returns the command tree.
func Root() *serpent.Command {
	return &serpent.Command{
		Use:   "provisionerd",
		Short: "A provisioner for Coder that gives each workspace its own Kubernetes cluster.",
		Children: []*serpent.Command{
			startCommand(),
			initCommand(),
			validateCommand(),
			renderCommand(),
			kubeconfigCommand(),
			doctorCommand(),
			listCommand(),
			gcCommand(),
			installTerraformCommand(),
			completionCommand(),
			versionCommand(),
		},
		Handler: func(inv *serpent.Invocation) error {
			if len(inv.Args) > 0 {
				return fmt.Errorf("there is no command %q: see `provisionerd --help`", inv.Args[0])
			}
			return serpent.DefaultHelpFn()(inv)
		},
	}
}

// Run runs an invocation, prints its error, and returns the exit code.
func Run(inv *serpent.Invocation) int {
	err := inv.Run()
	if err == nil {
		return 0
	}
	if failed, ok := errors.AsType[*serpent.RunCommandError](err); ok {
		err = failed.Err
	} else if _, cause, ok := strings.Cut(err.Error(), fmt.Sprintf("]) for %q: ", inv.Command.FullName())); ok {
		// For a bad flag serpent quotes the whole command line, credentials included.
		err = fmt.Errorf("%s: see `%s --help`", cause, inv.Command.FullName())
	}
	fmt.Fprintln(inv.Stderr, "error:", strings.TrimSpace(err.Error()))
	return 1
}

// takesArgs refuses a command line that does not have n arguments.
func takesArgs(n int) serpent.MiddlewareFunc {
	return func(next serpent.HandlerFunc) serpent.HandlerFunc {
		return func(inv *serpent.Invocation) error {
			if len(inv.Args) != n {
				return fmt.Errorf("wrong number of arguments: the usage is `%s [flags]`", inv.Command.FullUsage())
			}
			return next(inv)
		}
	}
}
