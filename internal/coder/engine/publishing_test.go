package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestATemplateThatPublishesByItselfIsLeftToIt(t *testing.T) {
	const (
		syncs     = `vcluster { values = "sync: {toHost: {ingresses: {enabled: true}}}" };`
		publishes = `ingresses {;domain = "Apps.example.com";class = "a";namespace = "b";};`
	)
	for name, c := range map[string]struct{ cluster, services, ingresses, suffix string }{
		"default":                 {"", "internal", "confined", ""},
		"room for a balancer":     {`isolation { quota = { "services.loadbalancers" = 1 } }`, "real", "confined", ""},
		"room for a node port":    {`isolation { headroom = { "services.nodeports" = 1 } }`, "real", "confined", ""},
		"no quota":                {`isolation { resource_quota = false }`, "real", "confined", ""},
		"an exposed API server":   {`expose { type = "load_balancer" }`, "internal", "confined", ""},
		"its own values":          {syncs, "internal", "free", ""},
		"the block":               {publishes, "internal", "confined", "-000000000000.apps.example.com"},
		"the block beside values": {publishes + syncs, "internal", "confined", "-000000000000.apps.example.com"},
	} {
		namespace := objectsOf[corev1.Namespace](t, render(t, trial(t, block("cluster", c.cluster))), "Namespace")[0]
		require.Equal(t, []string{c.services, c.ingresses, c.suffix},
			[]string{namespace.Labels[spec.LabelServices], namespace.Labels[spec.LabelIngresses], namespace.Annotations["provisionerd/ingress-suffix"]}, name)
	}
}

func TestHeadroomComesOnTopOfWhatTheTemplateRuns(t *testing.T) {
	pods := func(isolation string) int64 {
		hard := objectsOf[corev1.ResourceQuota](t, render(t, trial(t, block("cluster", isolation))), "ResourceQuota")[0].Spec.Hard
		return hard.Pods().Value()
	}
	require.EqualValues(t, 7, pods(`isolation { headroom = { pods = 5 } }`), "the control plane and DNS")
	require.EqualValues(t, 5, pods(`isolation { quota = { pods = 5 } }`))
}
