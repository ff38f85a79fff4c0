package workspace

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// giveRoom writes a memory limit into the containers of agents and of kubernetes_* blocks that state none.
// The quota admits no container without one, and the LimitRange's is sized for many small pods.
func (a *adopter) giveRoom() {
	isolation := a.wanted.Cluster.Isolation
	// The template's own bounds would refuse so large a limit, or are meant to supply one.
	gives := isolation.GivesRoom && !a.declaresAny(kube.LimitRanges.Name(), kube.Quotas.Name())
	room := workload.Room{Defaults: isolation.Defaults(), Memory: isolation.Room()[corev1.ResourceLimitsMemory]}
	for i := range a.wanted.Pods {
		pod := &a.wanted.Pods[i]
		if gives && room.Give(&pod.Template.Spec) {
			a.wanted.GivenRoom = append(a.wanted.GivenRoom, pod.Address)
		}
		isolation.Defaults().Fit(&pod.Template.Spec)
	}
	// The quota has room only for the replicas that a template states.
	if !gives || a.declaresAny("HorizontalPodAutoscaler") {
		return
	}
	for _, o := range a.objects {
		kind := o.Object.GetKind()
		// A Job cannot be updated, so one that outlives a stop would run again whenever the room changes.
		keepsDefault := kind == kube.DaemonSets.Name() || kind == kube.Jobs.Name() && !a.isTransient(o.instance.Address)
		if !o.taken && !keepsDefault && room.GiveObject(o.Object) {
			a.wanted.GivenRoom = append(a.wanted.GivenRoom, o.instance.Address)
		}
	}
}

// declaresAny says whether a kubernetes_* block or a manifest has an object of one of some kinds.
func (a *adopter) declaresAny(kinds ...string) bool {
	matches := func(object *kube.Object) bool { return slices.Contains(kinds, object.GetKind()) }
	return slices.ContainsFunc(a.objects, func(o *object) bool { return matches(o.Object) }) ||
		slices.ContainsFunc(a.wanted.Manifests, func(m spec.Manifest) bool { return slices.ContainsFunc(m.Objects, matches) })
}

// DescribeLimits tells a template's author which memory limits its containers get without stating one. It is empty if there are none.
func DescribeLimits(wanted *spec.Spec) string {
	isolation := wanted.Cluster.Isolation
	fallback, limited := isolation.Defaults().Limits[corev1.ResourceMemory]
	if !limited {
		return ""
	}
	var parts []string
	if len(wanted.GivenRoom) > 0 {
		room := isolation.Room()[corev1.ResourceLimitsMemory]
		parts = append(parts, fmt.Sprintf("the workspace's room of %s in %s", &room, someOf(wanted.GivenRoom)))
	}
	if others := withoutMemoryLimit(wanted); len(others) > 0 {
		parts = append(parts, fmt.Sprintf("the default of %s in %s", &fallback, someOf(others)))
	}
	if len(parts) == 0 {
		return ""
	}
	return "A container that states no memory limit gets " + strings.Join(parts, ", and ") + ". To change that, state a limit, or set default_limits in the workspace_cluster's isolation block."
}

// withoutMemoryLimit returns the blocks that leave a container to the LimitRange. A chart or a repository may.
func withoutMemoryLimit(wanted *spec.Spec) (addresses []string) {
	for _, pod := range wanted.Pods {
		if workload.LacksMemoryLimit(&pod.Template.Spec) {
			addresses = append(addresses, pod.Address)
		}
	}
	for _, manifest := range wanted.Manifests {
		if manifest.Git != nil || slices.ContainsFunc(manifest.Objects, func(object *kube.Object) bool {
			pods, ok := workload.OfObject(object)
			return ok && workload.LacksMemoryLimit(&pods.Template.Spec)
		}) {
			addresses = append(addresses, manifest.Address)
		}
	}
	for _, release := range wanted.Releases {
		addresses = append(addresses, release.Address)
	}
	return addresses
}

// someOf lists addresses within the length of a line of Coder's log.
func someOf(addresses []string) string {
	const most = 5
	if more := len(addresses) - most; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(addresses[:most], ", "), more)
	}
	return strings.Join(addresses, ", ")
}
