package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/coder/serpent"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/coder-vcluster/provisionerd/internal/config"
	"github.com/coder-vcluster/provisionerd/internal/operate"
)

func listCommand() *serpent.Command {
	var settings config.Settings
	var out output
	return &serpent.Command{
		Use:        "list",
		Short:      "Show every workspace's cluster, and what troubles it.",
		Long:       "This needs no Coder server. It exits with 1 if a management cluster does not answer, after listing the others.",
		Options:    append(settingsOptions(&settings, "kubeconfig", "kube-context", "management-clusters", "given-namespaces"), out.option()),
		Middleware: takesArgs(0),
		Handler: func(inv *serpent.Invocation) error {
			clusters, missed := scope(settings).List(inv.Context(), inv.Environ.ToOS())
			if len(clusters) == 0 && missed != nil {
				return missed
			}
			header := []string{"OWNER", "WORKSPACE", "NAMESPACE", "STATE", "VERSION", "AGE", "TROUBLE"}
			return errors.Join(missed, writeRows(inv.Stdout, out, clusters, header, func(c operate.Cluster) []string {
				return []string{c.Owner, c.Name, c.Place(), string(c.State), c.KubernetesVersion, age(c.Created), strings.Join(c.Troubles, "; ")}
			}))
		},
	}
}

func scope(settings config.Settings) operate.Scope {
	return operate.Scope{Fleet: settings.Engine.Fleet(), GivenNamespaces: settings.Engine.GivenNamespaces}
}

func age(created time.Time) string { return duration.HumanDuration(time.Since(created)) }
