package cli

import (
	"fmt"
	"slices"

	"github.com/coder/serpent"
)

func helpCommand() *serpent.Command {
	return &serpent.Command{
		Use:   "help [COMMAND]",
		Short: "Describe the commands, or one command and its flags.",
		Handler: func(inv *serpent.Invocation) error {
			inv.Command = inv.Command.Parent
			return showHelp(inv)
		},
	}
}

// showHelp describes the command, or the subcommand that the first argument names.
// serpent's own handler (v0.15) takes any argument for an unknown subcommand.
func showHelp(inv *serpent.Invocation) error {
	if children := inv.Command.Children; len(children) > 0 && len(inv.Args) > 0 {
		i := slices.IndexFunc(children, func(child *serpent.Command) bool { return child.Name() == inv.Args[0] })
		if i < 0 {
			return errNoCommand(inv.Args[0])
		}
		inv.Command = children[i]
	}
	inv.Args = nil
	return serpent.DefaultHelpFn()(inv)
}

func errNoCommand(name string) error {
	return fmt.Errorf("there is no command %q: see `provisionerd --help`", name)
}
