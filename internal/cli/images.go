package cli

import (
	"fmt"

	"github.com/coder/serpent"
)

func imagesCommand() *serpent.Command {
	var flags trialFlags
	return &serpent.Command{
		Use:               "images DIR",
		Short:             "List the images that a workspace of a template pulls, to copy them into a mirror.",
		Long:              "This needs the template's charts and git repositories, and no Coder server or cluster. Give the parameters that choose an image, such as the Kubernetes version.",
		Options:           flags.options(),
		Middleware:        takesArgs(1),
		CompletionHandler: completeDirectories(),
		Handler: func(inv *serpent.Invocation) error {
			engine, trial, err := flags.prepare(inv)
			if err != nil {
				return err
			}
			images, err := engine.Images(inv.Context(), trial)
			if err != nil {
				return err
			}
			for _, image := range images {
				fmt.Fprintln(inv.Stdout, image)
			}
			return nil
		},
	}
}
