package workspace

import (
	"strings"

	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func decodeSpares(b body) (spares int) {
	if count := b.get("spares"); !count.IsNull() && (gocty.FromCtyValue(count, &spares) != nil || spares < 0) {
		b.invalid("spares", "Write a whole number, 0 or more.")
		return 0
	}
	return spares
}

// isPersonal says that a block's value differs from one workspace to the next.
func isPersonal(block *eval.Block) bool {
	return block.Type == "coder_workspace" || block.Type == "coder_workspace_owner" || strings.HasPrefix(block.Type, "random_")
}

// checkSpares finds what would keep a cluster that was started beforehand from serving a workspace.
func (c *checker) checkSpares() {
	const summary = "No spare could serve this template"
	cluster := c.Spec.Cluster
	if cluster.VCluster.Spares == 0 {
		return
	}
	if expose := cluster.Expose; expose != nil && expose.Domain == "" {
		c.cluster.fail("vcluster.spares", summary, "A load balancer's address goes into the control plane's certificate, and a spare has no load balancer. Give the expose block a domain, or remove spares.")
	}
	for _, argument := range []string{"vcluster.values", "vcluster.node_selector", "vcluster.toleration", "vcluster.chart", "registry_mirror", "expose.domain"} {
		if c.cluster.instance.Block.IsFedBy(argument, isPersonal) {
			c.cluster.warn(argument, "Spares may go unused", "%s depends on the workspace, its owner or a random value. A spare serves only workspaces with the very same Helm values.", argument)
		}
	}
	if len(cluster.VCluster.Values) > 0 && len(c.Spec.ManifestObjects(spec.TargetHost)) > 0 {
		c.cluster.warn("vcluster.spares", "Spares have no host manifests", "They are applied when a workspace takes a spare. If the control plane's values refer to their objects, no spare starts.")
	}
}
