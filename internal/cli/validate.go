package cli

import (
	"fmt"

	"github.com/coder/serpent"
)

func validateCommand() *serpent.Command {
	var flags trialFlags
	return &serpent.Command{
		Use:               "validate DIR",
		Short:             "Check a template as a push would, with no Coder server or cluster.",
		Options:           flags.options(),
		Middleware:        takesArgs(1),
		CompletionHandler: completeDirectories(),
		Handler: func(inv *serpent.Invocation) error {
			engine, trial, err := flags.prepare(inv)
			if err != nil {
				return err
			}
			if err := engine.Validate(inv.Context(), trial); err != nil {
				return err
			}
			_, err = fmt.Fprintln(inv.Stdout, "The template is valid.")
			return err
		},
	}
}
