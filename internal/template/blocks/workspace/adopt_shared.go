package workspace

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// share gives the pods those of the operator's objects that they name, and that the template does not declare.
func (a *adopter) share() {
	if len(a.Policy.Shared) == 0 {
		return
	}
	for i := range a.wanted.Pods {
		pod := &a.wanted.Pods[i]
		namespace, named := a.layout.Resolve(pod.Namespace), &pod.Template.Spec
		a.copyFor(pod.Address, namespace, ownReferences(*pod))
		named.ImagePullSecrets = slices.DeleteFunc(named.ImagePullSecrets, func(ref corev1.LocalObjectReference) bool {
			return a.pullsOnHost(pod.Address, namespace, ref.Name)
		})
	}
	for _, manifest := range a.wanted.Manifests {
		if manifest.Target != spec.TargetCluster {
			continue
		}
		for i, placed := range manifest.Placed() {
			path := []string{"imagePullSecrets"}
			if pods, ok := workload.Of(workload.Typed(placed)); ok {
				a.copyFor(manifest.Address, placed.GetNamespace(), workload.References(&pods.Template.Spec))
				path = slices.Concat(pods.Path, []string{"spec"}, path)
			} else if placed.GroupVersionKind() != kube.ServiceAccounts.GroupVersionKind() {
				continue
			}
			if named, found, _ := unstructured.NestedSlice(placed.Object, path...); found {
				_ = unstructured.SetNestedSlice(manifest.Objects[i].Object, slices.DeleteFunc(named, func(ref any) bool { // The path is there.
					fields, _ := ref.(map[string]any)
					name, _ := fields["name"].(string)
					return a.pullsOnHost(manifest.Address, placed.GetNamespace(), name)
				}), path...)
			}
		}
	}
}

// ownReferences returns what an agent's pod names, apart from what is delivered with it.
func ownReferences(pod spec.Pod) []workload.Reference {
	return slices.DeleteFunc(workload.References(&pod.Template.Spec), pod.Brings)
}

// findShared returns the operator's object for a name in one of the workspace's namespaces.
func (a *adopter) findShared(wanted spec.Shared) (spec.Shared, bool) {
	if a.wanted.Declares(spec.SharedCopy{From: wanted, Namespace: wanted.Namespace}.Ref()) {
		return spec.Shared{}, false
	}
	return spec.FindShared(a.Policy.Shared, wanted)
}

func (a *adopter) copyFor(address, namespace string, refs []workload.Reference) {
	for _, ref := range refs {
		wanted, _ := spec.AsShared(namespace, ref)
		shared, found := a.findShared(wanted)
		switch copied := (spec.SharedCopy{From: shared, Namespace: namespace}); {
		case !found || slices.Contains(a.wanted.Shared, copied):
		case !a.layout.Managed():
			blockAt(a.result, address, a.diags).warn("", "Shared object is not copied", "The provisioner cannot reach an imported cluster, so its owner must make the %s %s.", ref.Kind, ref.Name)
		default:
			a.wanted.Shared = append(a.wanted.Shared, copied)
		}
	}
}

// pullsOnHost says that a pull secret is one that never leaves the management cluster. The pod must
// then not name it, since only a pod without any gets those of its account on the host.
func (a *adopter) pullsOnHost(address, namespace, name string) bool {
	shared, found := a.findShared(spec.Shared{Kind: spec.SharedPullSecret, Namespace: namespace, Name: name})
	cluster := &a.wanted.Cluster
	if !found || !cluster.Kind.Is().Virtual {
		a.copyFor(address, namespace, []workload.Reference{{Kind: kube.Secrets.Name(), Name: name}})
		return false
	}
	if !slices.Contains(cluster.SharedPullSecrets, shared) {
		cluster.SharedPullSecrets = append(cluster.SharedPullSecrets, shared)
	}
	return true
}
