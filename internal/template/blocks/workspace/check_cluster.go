package workspace

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	corev1 "k8s.io/api/core/v1"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // Templates may be written in it.
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/template/check"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func (c *checker) checkCluster() {
	switch cluster := c.Spec.Cluster; {
	case cluster.Kind.Is().Virtual:
		c.checkStore(cluster.VCluster.Values)
		c.checkSpares()
	case cluster.Kind.Is().OnMachines:
		c.checkClusterSpec(cluster.ClusterAPI)
	}
}

// checkStore finds what the chart takes, and the control plane refuses when it starts.
func (c *checker) checkStore(values spec.Values) {
	const argument, summary = "vcluster.values", "The control plane would not start"
	switch store := values.Store(); {
	case (store == "etcd.embedded" || store == "database.external") && values.Get(spec.ImagePath) == nil:
		c.cluster.fail(argument, summary, "vcluster's open image lacks the store controlPlane.backingStore.%s, which is a paid feature. "+
			"Use etcd.deploy or the default store, or name an image that has it in %s.", store, spec.ImagePath)
	case store == "database.embedded" && values.Replicas() > 1:
		c.cluster.fail(argument, summary, "Several replicas cannot share the default store. Remove %s, or enable controlPlane.backingStore.etcd.deploy.", spec.ReplicasPath)
	}
}

func (c *checker) checkClusterSpec(cluster spec.ClusterAPI) {
	findings := func(version string) []check.Finding {
		return check.Fields(cluster.Spec, func() any {
			if version == "v1beta1" {
				return &clusterv1beta1.ClusterSpec{}
			}
			return &clusterv1.ClusterSpec{}
		}, false)
	}
	other := map[string]string{"v1beta1": "v1beta2", "v1beta2": "v1beta1"}[cluster.Version]
	found := findings(cluster.Version)
	if len(found) > 0 && len(findings(other)) == 0 {
		found = []check.Finding{{
			Field: found[0].Field, Problem: fmt.Sprintf("this is how %s writes it, and not %s", other, cluster.Version),
			Remedy: fmt.Sprintf("Set api_version = %q, or rewrite the spec.", other), Refused: true,
		}}
	}
	source := c.sourceOf(c.cluster, "cluster_api.spec")
	for _, f := range found {
		if diag := c.diagnose(c.cluster, "cluster_api.spec", "The Cluster's spec", f, origin{c.cluster.instance, "cluster_api.api_version"}); c.add(diag) {
			source.locate(diag, "", "", "", f.Field)
		}
	}
}

func (c *checker) checkQuota() {
	isolation := c.Spec.Cluster.Isolation
	if !isolation.ResourceQuota {
		return
	}
	report := func(argument, object string, findings ...check.Finding) {
		for _, f := range findings {
			c.report(c.cluster, "isolation."+argument, object, f, origin{c.cluster.instance, "isolation"})
		}
	}
	report("quota", "ResourceQuota", check.Quota(isolation.Quota)...)
	report("default_requests", "LimitRange", check.Resources(isolation.DefaultRequests)...)
	report("default_limits", "LimitRange", check.Resources(isolation.DefaultLimits)...)
	for _, name := range slices.Sorted(maps.Keys(isolation.DefaultLimits)) {
		if request, limit := isolation.DefaultRequests[name], isolation.DefaultLimits[name]; request.Cmp(limit) > 0 {
			report("default_requests", "LimitRange", check.Finding{
				Field: string(name), Problem: fmt.Sprintf("the default request of %s is above the default limit of %s", &request, &limit),
				Remedy: "Lower the one or raise the other.", Refused: true,
			})
		}
	}
	c.checkRoom(isolation.Quota)
}

// checkRoom finds the entries that a template has set too low for what it runs itself.
func (c *checker) checkRoom(quota corev1.ResourceList) {
	origins := []origin{{c.cluster.instance, "isolation"}}
	for _, pod := range c.Spec.Pods {
		origins = append(origins, origin{c.blockAt(pod.Address).instance, ""})
	}
	agents, all := c.AgentUsage(), c.Usage()
	for _, name := range slices.Sorted(maps.Keys(quota)) {
		allowed, ofAgents, ofAll := quota[name], agents[name], all[name]
		f := check.Finding{Field: string(name), Remedy: fmt.Sprintf("Raise it to %s or more, or remove it to have it worked out.", &ofAll)}
		switch {
		case ofAgents.Cmp(allowed) > 0:
			f.Problem, f.Refused = fmt.Sprintf("it allows %s, and the agents' pods alone take %s", &allowed, &ofAgents), true
		case ofAll.Cmp(allowed) > 0:
			f.Problem = fmt.Sprintf("it allows %s, and the control plane, pods, volumes and manifests take about %s", &allowed, &ofAll)
		default:
			continue
		}
		c.report(c.cluster, "isolation.quota", "ResourceQuota", f, origins...)
	}
}

// ChartRefusal reports that a chart does not take a cluster's values.
func ChartRefusal(result *eval.Result, cluster spec.Cluster, reason string) hcl.Diagnostics {
	b := blockAt(result, cluster.Address, nil)
	diag := b.diagnostic(hcl.DiagError, "vcluster.values", "The chart would refuse this", "Chart %s: %s. Correct the values, or name the chart that they were written for.", cluster.VCluster.Chart, reason)
	diag.Extra = extra{origins: []origin{{b.instance, "vcluster.values"}, {b.instance, "vcluster.chart"}}}
	return hcl.Diagnostics{diag}
}
