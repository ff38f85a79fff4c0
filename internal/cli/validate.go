package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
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
			if hidden := archive.Hidden(inv.Args[0]); len(hidden) > 0 {
				fmt.Fprintf(inv.Stderr, "`coder templates push` leaves out hidden files, so the template is checked without %s. "+
					"Rename those that it needs, and delete what a .helmignore was to keep out of a chart.\n", strings.Join(hidden, ", "))
			}
			if err := errors.Join(engine.Validate(inv.Context(), trial), archive.CheckUpload(inv.Args[0])); err != nil {
				return err
			}
			_, err = fmt.Fprintln(inv.Stdout, "The template is valid.")
			return err
		},
	}
}
