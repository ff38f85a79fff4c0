package cli

import (
	"fmt"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/coder/dropin"
)

func installTerraformCommand() *serpent.Command {
	return &serpent.Command{
		Use:   "install-terraform DIR",
		Short: "Copy this program into a folder as `terraform`, for Coder without a licence.",
		Long: "With that folder first on the Coder server's PATH, its built-in provisioners serve templates that have a " +
			"workspace_* resource with this program, and all others with the real Terraform as before.",
		Middleware: takesArgs(1),
		Handler: func(inv *serpent.Invocation) error {
			path, err := dropin.Install(inv.Args[0])
			if err == nil {
				_, err = fmt.Fprintln(inv.Stdout, "Installed", path)
			}
			return err
		},
	}
}
