package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/coder/serpent"
	"github.com/coder/serpent/completion"
)

func completionCommand() *serpent.Command {
	shells := []string{completion.ShellBash, completion.ShellZsh, completion.ShellFish, completion.ShellPowershell}
	return &serpent.Command{
		Use:               "completion SHELL",
		Short:             "Print the completion script for bash, zsh, fish or powershell.",
		Long:              "For the current session of bash: source <(provisionerd completion bash)",
		Middleware:        takesArgs(1),
		CompletionHandler: func(*serpent.Invocation) []string { return shells },
		Handler: func(inv *serpent.Invocation) error {
			shell, err := completion.ShellByName(inv.Args[0], inv.Command.Parent.Name())
			if err != nil {
				return fmt.Errorf("%w: choose one of %s", err, strings.Join(shells, ", "))
			}
			return shell.WriteCompletion(inv.Stdout)
		},
	}
}

func completeDirectories() serpent.CompletionHandlerFunc {
	return completion.FileHandler(func(info os.FileInfo) bool { return info.IsDir() })
}
