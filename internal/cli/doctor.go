package cli

import (
	"errors"
	"slices"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/cli/config"
	"github.com/coder-vcluster/provisionerd/internal/cli/operate"
)

func doctorCommand() *serpent.Command {
	var (
		coder    operate.CoderExam
		cluster  operate.ClusterExam
		settings config.Settings
		out      output
	)
	return &serpent.Command{
		Use:   "doctor",
		Short: "Check Coder, the management cluster and this configuration, and say how to mend each.",
		Long:  "Run it with the flags and variables of `start`. Without CODER_URL it uses your `coder login`. With a session token it also compares the templates' tags. It exits with 1 if a check fails.",
		Options: slices.Concat(loginOptions(&coder.Login), settingsOptions(&settings, "kubeconfig", "kube-context", "management-clusters", "workspace-role", "installer", "chart-cache", "chart-repos"), serpent.OptionSet{
			out.option(),
			{Flag: "built-in", Value: serpent.BoolOf(&coder.BuiltIn), Description: "Check an installation as the built-in provisioner's terraform, which needs no licence or credential."},
			{
				Flag: "probe-image", Env: "PROVISIONERD_PROBE_IMAGE", Default: operate.DefaultProbeImage, Value: serpent.StringOf(&cluster.ProbeImage),
				Description: "An image with BusyBox, for the two pods between which NetworkPolicies are tried.",
			},
			{Flag: "read-only", Value: serpent.BoolOf(&cluster.ReadOnly), Description: "Make no namespace and no pods, and so do not try whether NetworkPolicies are enforced."},
		}),
		Middleware: takesArgs(0),
		Handler: func(inv *serpent.Invocation) error {
			cluster.Scope, cluster.WorkspaceRole, cluster.ChartRepos = scope(settings), settings.Engine.WorkspaceRole, settings.Engine.ChartRepos
			checks := operate.Doctor(inv.Context(), coder, cluster)
			if err := writeRows(inv.Stdout, out, checks, []string{"STATUS", "CHECK", "FINDING"}, func(c operate.Check) []string {
				if c.Remedy != "" {
					c.Detail += ". " + c.Remedy
				}
				if c.Host != "" {
					c.Name += " (" + c.Host + ")"
				}
				return []string{string(c.Status), c.Name, c.Detail}
			}); err != nil {
				return err
			}
			if slices.ContainsFunc(checks, func(c operate.Check) bool { return c.Status == operate.Failed }) {
				return errors.New("some checks failed")
			}
			return nil
		},
	}
}
