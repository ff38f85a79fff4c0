package clusterapi

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // Cluster API before 1.11 serves no other version.
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// ResourceSets returns the ClusterResourceSets, after their Secrets.
func ResourceSets(r render.Renderer) []*unstructured.Unstructured {
	storageSet, agentSet := r.Build.HostName(spec.StorageSet), r.Build.HostName(spec.AgentSet)
	// ApplyOnce applies each Secret once, so every volume has its own.
	storage := []*unstructured.Unstructured{r.Payload(storageSet, append(r.Prerequisites(), r.InnerNamespace())...)}
	for _, volume := range r.Spec.Volumes {
		name := spec.LabelValue(volume.Name)
		if volume.Namespace != "" {
			name += "." + volume.Namespace
		}
		storage = append(storage, r.Payload(storageSet+"-"+name, r.Claim(volume)))
	}
	agents := r.Payload(agentSet)
	// Agents that are held back are added by [Delivery.Await].
	if !r.Spec.HoldsAgents() {
		agents = r.Payload(agentSet, r.Agents()...)
	}
	return append(storage,
		agents,
		newResourceSet(r, storageSet, addonsv1.ClusterResourceSetStrategyApplyOnce, storage...),
		newResourceSet(r, agentSet, addonsv1.ClusterResourceSetStrategyReconcile, agents),
	)
}

// newResourceSet serves both API versions, which agree on every field set here.
func newResourceSet(r render.Renderer, name string, strategy addonsv1.ClusterResourceSetStrategy, payloads ...*unstructured.Unstructured) *unstructured.Unstructured {
	set := &addonsv1.ClusterResourceSet{ObjectMeta: r.HostMeta(name), Spec: addonsv1.ClusterResourceSetSpec{
		ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{spec.LabelWorkspaceID: r.Build.WorkspaceID}},
		Strategy:        string(strategy),
	}}
	for _, payload := range payloads {
		set.Spec.Resources = append(set.Spec.Resources, addonsv1.ResourceRef{Kind: payload.GetKind(), Name: payload.GetName()})
	}
	return kube.FromTyped(addonsv1.GroupVersion.Group+"/"+r.Site.ClusterAPIVersion, "ClusterResourceSet", set)
}

// KubeconfigSecret returns the Secret in which Cluster API looks for a cluster's kubeconfig. It sees only one with this label.
func KubeconfigSecret(r render.Renderer, data map[string][]byte) *kube.Object {
	secret := &corev1.Secret{ObjectMeta: r.HostMeta(spec.KubeconfigSecret), Type: clusterv1.ClusterSecretType, Data: data}
	secret.Labels[clusterv1.ClusterNameLabel] = spec.ClusterName
	return kube.FromTyped("v1", "Secret", secret)
}

// Cluster returns a Cluster for which one object of the same name is both the infrastructure and the control plane.
func Cluster(r render.Renderer, backing kube.Kind) *kube.Object {
	meta, host, kind := r.HostMeta(spec.ClusterName), r.Build.InternalHost(), backing.GroupVersionKind()
	if r.Site.ClusterAPIVersion == clusterv1beta1.GroupVersion.Version {
		ref := &corev1.ObjectReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: meta.Namespace, Name: meta.Name}
		return kube.FromTyped(clusterv1beta1.GroupVersion.String(), "Cluster", &clusterv1beta1.Cluster{ObjectMeta: meta, Spec: clusterv1beta1.ClusterSpec{
			ControlPlaneEndpoint: clusterv1beta1.APIEndpoint{Host: host, Port: 443},
			ControlPlaneRef:      ref,
			InfrastructureRef:    ref,
		}})
	}
	ref := clusterv1.ContractVersionedObjectReference{APIGroup: kind.Group, Kind: kind.Kind, Name: meta.Name}
	return kube.FromTyped(clusterv1.GroupVersion.String(), "Cluster", &clusterv1.Cluster{ObjectMeta: meta, Spec: clusterv1.ClusterSpec{
		ControlPlaneEndpoint: clusterv1.APIEndpoint{Host: host, Port: 443},
		ControlPlaneRef:      ref,
		InfrastructureRef:    ref,
	}})
}
