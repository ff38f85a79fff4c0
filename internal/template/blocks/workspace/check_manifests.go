package workspace

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/kubernetes"
	"github.com/coder-vcluster/provisionerd/internal/template/check"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func (c *checker) checkManifests() {
	// A start goes on without the objects that it cannot apply, once the workspace has started before.
	// For an imported cluster it only prints a command.
	fatal := c.Build.Managed() && (c.Record == nil || !c.Record.LastStart.Completed)
	namespaces, hard := c.namespaces(), c.Hard()
	for _, manifest := range c.Spec.Manifests {
		b := c.blockAt(manifest.Address)
		source := c.sourceOf(b, "content")
		for _, object := range manifest.Objects {
			findings := slices.Concat(c.target(manifest.Target).Object(object), c.checkPlace(manifest, object, namespaces))
			if manifest.Target == spec.TargetCluster {
				findings = append(findings, checkService(object, hard, c.Spec.Cluster.KeepsServicesInternal())...)
			}
			for _, f := range findings {
				f.Refused = f.Refused && (fatal || manifest.Target == spec.TargetHost)
				if kubernetes.IsResource(b.instance.Block) {
					c.report(b, kubernetes.Locate(b.instance, f.Field), kube.Describe(object.GetKind(), object), f)
				} else if diag := c.diagnose(b, "content", kube.Describe(object.GetKind(), object), f); c.add(diag) {
					source.locate(diag, object.GetKind(), object.GetNamespace(), object.GetName(), f.Field)
				}
			}
		}
	}
}

// namespaces returns those that a new cluster has, or that the template makes.
func (c *checker) namespaces() map[string]bool {
	present := map[string]bool{
		metav1.NamespaceDefault: true, metav1.NamespaceSystem: true, metav1.NamespacePublic: true, corev1.NamespaceNodeLease: true, c.Build.InnerNamespace(): true,
	}
	for _, name := range c.Spec.Namespaces {
		present[name] = true
	}
	for _, manifest := range c.Spec.Manifests {
		for _, object := range manifest.Objects {
			if object.GroupVersionKind() == kube.Namespaces.GroupVersionKind() {
				present[object.GetName()] = true
			}
		}
	}
	return present
}

// checkPlace names each missing namespace once, by adding it to those that are present.
func (c *checker) checkPlace(manifest spec.Manifest, object *unstructured.Unstructured, present map[string]bool) []check.Finding {
	namespace, scope := cmp.Or(object.GetNamespace(), manifest.Namespace), check.ScopeOf(object.GroupVersionKind())
	switch confined := c.Build.OnlyNamespace(manifest.Target) != ""; {
	case confined && scope == check.ClusterWide && c.Build.Managed():
		return []check.Finding{{Problem: "this kind has no namespace, and this manifest cannot leave the workspace's own", Remedy: "Remove it from the template.", Refused: true}}
	case confined || present[namespace] || scope == check.ClusterWide || scope == check.UnknownScope && object.GetNamespace() == "":
		return nil
	}
	present[namespace] = true
	return []check.Finding{{
		Field: "metadata.namespace", Problem: fmt.Sprintf("no manifest's content makes the namespace %q, and a start does not make it by itself", namespace),
		Remedy: "Add a Namespace object, unless a git manifest or the cluster brings it.",
	}}
}

// checkService finds a Service that the workspace's cluster accepts, and that its quota keeps from working.
func checkService(object *unstructured.Unstructured, hard corev1.ResourceList, internal bool) []check.Finding {
	serviceType, _, _ := unstructured.NestedString(object.Object, "spec", "type")
	entries := map[corev1.ServiceType][]corev1.ResourceName{
		corev1.ServiceTypeLoadBalancer: {corev1.ResourceServicesLoadBalancers, corev1.ResourceServicesNodePorts},
		corev1.ServiceTypeNodePort:     {corev1.ResourceServicesNodePorts},
	}[corev1.ServiceType(serviceType)]
	if allocates, found, _ := unstructured.NestedBool(object.Object, "spec", "allocateLoadBalancerNodePorts"); found && !allocates {
		entries = slices.DeleteFunc(entries, func(name corev1.ResourceName) bool { return name == corev1.ResourceServicesNodePorts })
	}
	blocked := slices.ContainsFunc(entries, func(name corev1.ResourceName) bool {
		allowed, limited := hard[name]
		return limited && allowed.IsZero()
	})
	if object.GetAPIVersion() != "v1" || object.GetKind() != "Service" || !blocked {
		return nil
	}
	problem := "the workspace's quota allows no " + serviceType + " Service, since that is open to the world outside the workspace"
	if internal {
		problem += ", so it becomes a ClusterIP"
	}
	return []check.Finding{{
		Field: "spec.type", Problem: problem,
		Remedy: fmt.Sprintf("Use ClusterIP, or allow %q in the quota of the workspace_cluster's isolation block.", entries),
	}}
}
