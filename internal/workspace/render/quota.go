package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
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
	hard := r.Spec.Cluster.Isolation.Room()
	raise(hard, r.Usage(), 1)
	r.leaveReserve(hard)
	if expose := r.Spec.Cluster.Expose; expose != nil && expose.Type == spec.LoadBalancer {
		hard = spec.Overlay(hard, spec.Resources("services.loadbalancers", "1", "services.nodeports", "1"))
	}
	return spec.Overlay(hard, r.Spec.Cluster.Isolation.Quota)
}

// reserve is how many objects of a kind a start may have to add: the agents' Secrets, a release's revision, and the like.
const reserve = 10

// leaveReserve raises the entries that count objects until a start's own fit beside those that are present.
func (r Renderer) leaveReserve(hard corev1.ResourceList) {
	for name, count := range r.Site.Present {
		limit, counted := hard[name]
		if !counted {
			continue
		}
		needed := count.Value() + reserve
		// An owner can take the reserve too, restart after restart. Only a vcluster's agent has another way in, by [Renderer.RaisedQuota].
		if r.Build.Kind.Is().Virtual {
			needed = min(needed, 2*limit.Value())
		}
		hard[name] = *resource.NewQuantity(max(limit.Value(), needed), resource.DecimalSI)
	}
}

// InnerHard returns [Renderer.Hard] without the share of the control plane, which cannot be seen from inside.
func (r Renderer) InnerHard() corev1.ResourceList {
	hard := r.Hard()
	if r.Build.Kind.Is().Virtual {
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
	for name, count := range r.Site.Present {
		// An earlier release may have let in more objects than a reserve can make up for.
		if limit, counted := hard[name]; counted && times > 0 {
			hard[name] = *resource.NewQuantity(max(limit.Value(), count.Value())+reserve*int64(times), resource.DecimalSI)
		}
	}
	return r.quota(r.Build.Namespace, hard)
}
