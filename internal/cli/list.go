package cli

import (
	"context"
	"strings"
	"time"

	"github.com/coder/serpent"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/coder-vcluster/provisionerd/internal/config"
	"github.com/coder-vcluster/provisionerd/internal/converge"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/operate"
)

func listCommand() *serpent.Command {
	var settings config.Settings
	var out output
	return &serpent.Command{
		Use:        "list",
		Short:      "Show every workspace's cluster, and what troubles it.",
		Long:       "This reads the management cluster alone, and needs no Coder server.",
		Options:    append(settingsOptions(&settings, "kubeconfig", "kube-context"), out.option()),
		Middleware: takesArgs(0),
		Handler: func(inv *serpent.Invocation) error {
			host, err := reachHost(inv.Context(), settings)
			if err != nil {
				return err
			}
			defer host.Close()
			clusters, err := operate.List(inv.Context(), host)
			if err != nil {
				return err
			}
			header := []string{"OWNER", "WORKSPACE", "NAMESPACE", "STATE", "VERSION", "AGE", "TROUBLE"}
			return writeRows(inv.Stdout, out, clusters, header, func(c operate.Cluster) []string {
				return []string{c.Owner, c.Name, c.Namespace, string(c.State), c.KubernetesVersion, age(c.Created), strings.Join(c.Troubles, "; ")}
			})
		},
	}
}

func reachHost(ctx context.Context, settings config.Settings) (*kube.Client, error) {
	found, err := converge.Connect(settings.Engine.Kubeconfig, settings.Engine.KubeContext)
	if err != nil {
		return nil, err
	}
	return operate.Reach(ctx, found)
}

func age(created time.Time) string { return duration.HumanDuration(time.Since(created)) }
