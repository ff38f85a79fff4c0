package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
	"github.com/coder-vcluster/provisionerd/internal/workload"
)

// Quotas returns a namespace's LimitRange and ResourceQuota, unless the template wants none.
func (r Renderer) Quotas(namespace string) []*unstructured.Unstructured {
	isolation := r.Spec.Cluster.Isolation
	if !isolation.ResourceQuota {
		return nil
	}
	return []*unstructured.Unstructured{
		kube.FromTyped("v1", "LimitRange", &corev1.LimitRange{ObjectMeta: r.meta(namespace, spec.ClusterName), Spec: corev1.LimitRangeSpec{
			Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: isolation.DefaultLimits, DefaultRequest: isolation.DefaultRequests}},
		}}),
		r.quota(namespace, r.Hard()),
	}
}

func (r Renderer) quota(namespace string, hard corev1.ResourceList) *unstructured.Unstructured {
	return kube.FromTyped("v1", "ResourceQuota", &corev1.ResourceQuota{ObjectMeta: r.meta(namespace, spec.ClusterName), Spec: corev1.ResourceQuotaSpec{Hard: hard}})
}

// Hard returns the entries of the workspace's quota, or nil if it has none.
func (r Renderer) Hard() corev1.ResourceList {
	if !r.Spec.Cluster.Isolation.ResourceQuota {
		return nil
	}
	// This is the room for the owner's own work. All that the template runs comes on top.
	hard := spec.Resources("requests.cpu", "4", "requests.memory", "8Gi", "limits.memory", "20Gi", "requests.storage", "50Gi",
		"pods", "50", "services.loadbalancers", "0", "services.nodeports", "0")
	hard = spec.Overlay(hard, r.Spec.Cluster.Isolation.Headroom)
	raise(hard, r.Usage(), 1)
	if expose := r.Spec.Cluster.Expose; expose != nil && expose.Type == spec.LoadBalancer {
		hard = spec.Overlay(hard, spec.Resources("services.loadbalancers", "1", "services.nodeports", "1"))
	}
	return spec.Overlay(hard, r.Spec.Cluster.Isolation.Quota)
}

// InnerHard returns [Renderer.Hard] without the share of the control plane, which cannot be seen from inside.
func (r Renderer) InnerHard() corev1.ResourceList {
	hard := r.Hard()
	if r.Build.Kind == spec.KindVCluster {
		values, defaults := r.Spec.Cluster.VCluster.Values, r.Spec.Cluster.Isolation.Defaults()
		raise(hard, defaults.OfPods(controlPlanePods(values)), -1)
		raise(hard, defaults.OfPods(etcdPods(values)), -1)
	}
	return hard
}

// raise adds to a quota's entries, and makes no new one.
func raise(hard corev1.ResourceList, by workload.Usage, times int64) {
	for name := range hard {
		workload.Usage(hard).Add(workload.Usage{name: by[name]}, times)
	}
}

// KeptVolumes returns the volumes that have left the template.
func (r Renderer) KeptVolumes() []spec.Volume {
	if r.Record == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Record.Volumes), func(v spec.Volume) bool {
		_, wanted := spec.FindVolume(r.Spec.Volumes, v.ID())
		return wanted
	})
}

// RaisedQuota returns a vcluster's ResourceQuota with room to run its agents, its DNS
// and some volumes several times more. It is nil if the workspace has no quota.
func (r Renderer) RaisedQuota(times int, volumes []spec.Volume) *unstructured.Unstructured {
	hard := r.Hard()
	if hard == nil {
		return nil
	}
	need := r.AgentUsage()
	need.Add(r.Spec.Cluster.Isolation.Defaults().OfPods(dnsPods(r.Spec.Cluster.VCluster.Values)), 1)
	for _, volume := range volumes {
		need.Add(workload.OfClaim(volume.Size), 1)
	}
	raise(hard, need, int64(times))
	return r.quota(r.Build.Namespace, hard)
}
