package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coder/serpent"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/coder-vcluster/provisionerd/internal/cli/config"
	"github.com/coder-vcluster/provisionerd/internal/cli/operate"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

func listCommand() *serpent.Command {
	var settings config.Settings
	var out output
	return &serpent.Command{
		Use:        "list",
		Short:      "Show every workspace's cluster, what it reserves, and what troubles it.",
		Long:       "This needs no Coder server. It exits with 1 if a management cluster does not answer, after listing the others.",
		Options:    append(settingsOptions(&settings, "kubeconfig", "kube-context", "management-clusters", "given-namespaces"), out.option()),
		Middleware: takesArgs(0),
		Handler: func(inv *serpent.Invocation) error {
			clusters, missed := scope(settings).List(inv.Context(), inv.Environ.ToOS())
			if len(clusters) == 0 && missed != nil {
				return missed
			}
			return errors.Join(missed, writeClusters(inv.Stdout, out, clusters))
		},
	}
}

// writeClusters prints the clusters, and below a table of them its totals.
func writeClusters(w io.Writer, out output, clusters []operate.Cluster) error {
	header := []string{"OWNER", "WORKSPACE", "NAMESPACE", "STATE", "VERSION", "AGE", "TEMPLATE", "CPU", "MEMORY", "STORAGE", "TROUBLE"}
	err := writeRows(w, out, clusters, header, func(c operate.Cluster) []string {
		return slices.Concat([]string{ownerOf(c), cmp.Or(c.Name, "-"), c.Place(), string(c.State), c.KubernetesVersion, age(c.Created), templateOf(c)},
			requestCells(c.Requests), []string{strings.Join(c.Troubles, "; ")})
	})
	if out.isJSON() || len(clusters) == 0 {
		return err
	}
	writeTotals := func(title string, nameOf func(operate.Cluster) string) error {
		fmt.Fprintln(w)
		return writeRows(w, out, operate.Totals(clusters, nameOf), []string{title, "WORKSPACES", "CPU", "MEMORY", "STORAGE"}, func(total operate.Total) []string {
			return append([]string{total.Name, strconv.Itoa(total.Workspaces)}, requestCells(&total.Requests)...)
		})
	}
	err = errors.Join(err, writeTotals("OWNER", ownerOf), writeTotals("TEMPLATE", templateOf))
	spares := map[string]int{}
	for _, c := range clusters {
		spares[c.Spare]++
	}
	if spares[""] < len(clusters) {
		fmt.Fprintf(w, "\nSpares: %d waiting, %d hits, %d misses.\n", spares[operate.Waiting], spares["hit"], spares["miss"])
	}
	return err
}

func ownerOf(c operate.Cluster) string {
	if c.Spare == operate.Waiting {
		return "(spare)"
	}
	return c.Owner
}

func templateOf(c operate.Cluster) string { return cmp.Or(c.Template, "-") }

// requestCells keeps to one unit in each column, so that rows can be compared at a glance.
func requestCells(requests *workload.Requests) []string {
	if requests == nil {
		return []string{"-", "-", "-"}
	}
	gibibytes := func(bytes int64) string { return fmt.Sprintf("%.1fGi", float64(bytes)/(1<<30)) }
	return []string{fmt.Sprintf("%.2f", float64(requests.MilliCPU)/1000), gibibytes(requests.MemoryBytes), gibibytes(requests.StorageBytes)}
}

func scope(settings config.Settings) operate.Scope {
	return operate.Scope{Fleet: settings.Engine.Fleet(), GivenNamespaces: settings.Engine.GivenNamespaces}
}

func age(created time.Time) string { return duration.HumanDuration(time.Since(created)) }
