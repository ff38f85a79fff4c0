package operate

import (
	"context"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

const networkCheck = "network"

func checkNetwork(ctx context.Context, host *kube.Client) Check {
	network, err := host.Network(ctx)
	if err != nil {
		return check(networkCheck, Failed, "cannot read the cluster's addresses: %v", err)
	}
	return assessNetwork(network)
}

// assessNetwork says how well the workspaces' NetworkPolicies can fit the cluster.
func assessNetwork(network kube.Network) Check {
	if len(network.Forbidden) > 0 {
		return check(networkCheck, Warning, "this account may not %s, so NetworkPolicies leave open any node or pod that has a public address",
			strings.Join(network.Forbidden, ", or ")).
			mend("Upgrade the Helm chart, whose rules are in deploy/provisionerd/rbac.")
	}
	c := check(networkCheck, OK, "NetworkPolicies open the API server's port %v, and close %d addresses of nodes and %d ranges of pods",
		network.APIPorts, len(network.Nodes), len(network.Pods))
	switch {
	case network.Cilium:
		return c.mend("Under Cilium, a resolver on the node needs the policy in docs/security.md.")
	case len(network.Pods) == 0:
		return c.mend("If pods have public IPv4 addresses, put their range into the templates' deny_cidrs.")
	}
	return c
}
