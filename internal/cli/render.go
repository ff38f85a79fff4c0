package cli

import (
	"fmt"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/coder/serpent"
)

func renderCommand() *serpent.Command {
	var flags trialFlags
	var transition string
	return &serpent.Command{
		Use:   "render DIR",
		Short: "Print the Kubernetes objects that a template makes, with secrets masked.",
		Long:  "This needs no Coder server or cluster. The workspace's id, name and owner are placeholders.",
		Options: append(flags.options(), serpent.Option{
			Flag: "transition", Default: "start", Value: serpent.EnumOf(&transition, "start", "stop", "delete"),
			Description: "The build after which to show the objects.",
		}),
		Middleware:        takesArgs(1),
		CompletionHandler: completeDirectories(),
		Handler: func(inv *serpent.Invocation) error {
			engine, trial, err := flags.prepare(inv)
			if err != nil {
				return err
			}
			text, err := engine.Render(inv.Context(), trial, map[string]proto.WorkspaceTransition{
				"start": proto.WorkspaceTransition_START, "stop": proto.WorkspaceTransition_STOP, "delete": proto.WorkspaceTransition_DESTROY,
			}[transition])
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(inv.Stdout, text)
			return err
		},
	}
}
