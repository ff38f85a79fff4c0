package cli

import (
	"fmt"

	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/coder/daemon"
	"github.com/coder-vcluster/provisionerd/internal/version"
)

func versionCommand() *serpent.Command {
	var out output
	return &serpent.Command{
		Use:        "version",
		Short:      "Show the release and the protocol version.",
		Options:    serpent.OptionSet{out.option()},
		Middleware: takesArgs(0),
		Handler: func(inv *serpent.Invocation) error {
			if out.isJSON() {
				return writeJSON(inv.Stdout, map[string]string{
					"version":                 version.Release(),
					"provisioner_api_version": proto.CurrentVersion.String(),
					"min_coder_version":       daemon.MinCoderRelease,
				})
			}
			_, err := fmt.Fprintf(inv.Stdout, "provisionerd %s\nprovisioner API %s (Coder %s or later)\n", version.Release(), proto.CurrentVersion, daemon.MinCoderRelease)
			return err
		},
	}
}
