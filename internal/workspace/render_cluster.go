package workspace

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // Cluster API before 1.11 serves nothing newer.
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// The vcluster provider's API.
const (
	VClusterGroup      = "infrastructure.cluster.x-k8s.io"
	VClusterAPIVersion = VClusterGroup + "/v1alpha1"
	VClusterKind       = "VCluster"
)

// ClusterObjects returns the host objects that make the cluster and deliver the
// agents, in the order in which to apply them. The Cluster comes last, since
// it sets the controllers to work.
func (r Renderer) ClusterObjects() []*unstructured.Unstructured {
	switch r.Build.Kind {
	case KindVCluster:
		// The provider (v0.2.2) would write this Secret without the label, and
		// Cluster API then never see it.
		kubeconfig := &corev1.Secret{ObjectMeta: r.hostMeta(KubeconfigSecret), Type: clusterv1.ClusterSecretType}
		kubeconfig.Labels[clusterv1.ClusterNameLabel] = ClusterName
		return append(r.delivery(), Object("v1", "Secret", kubeconfig), r.vcluster(), r.cluster())
	case KindClusterAPI:
		written, meta := r.Spec.Cluster.ClusterAPI, r.hostMeta(r.Build.ClusterName())
		meta.Labels = overlay(written.Labels, meta.Labels)
		return append(r.delivery(), custom(clusterv1.GroupVersion.Group+"/"+written.Version, "Cluster", meta, written.Spec))
	}
	return nil
}

// delivery returns the ClusterResourceSets, after their Secrets.
func (r Renderer) delivery() []*unstructured.Unstructured {
	storageSet, agentSet := r.Build.HostName(StorageSet), r.Build.HostName(AgentSet)
	// ApplyOnce applies each Secret once, so every volume has its own.
	storage := []*unstructured.Unstructured{r.Payload(storageSet, r.InnerNamespace())}
	for _, volume := range r.Spec.Volumes {
		storage = append(storage, r.Payload(storageSet+"-"+volume.Name, r.Claim(volume)))
	}
	agents := r.Payload(agentSet, r.Agents()...)
	return append(storage,
		agents,
		r.resourceSet(storageSet, addonsv1.ClusterResourceSetStrategyApplyOnce, storage...),
		r.resourceSet(agentSet, addonsv1.ClusterResourceSetStrategyReconcile, agents),
	)
}

// Payload returns the Secret from which a ClusterResourceSet delivers objects.
func (r Renderer) Payload(name string, objects ...*unstructured.Unstructured) *unstructured.Unstructured {
	return Object("v1", "Secret", &corev1.Secret{
		ObjectMeta: r.hostMeta(name),
		Type:       addonsv1.ClusterResourceSetSecretType,
		Data:       map[string][]byte{PayloadKey: encodePayload(objects)},
	})
}

// PayloadHash returns the hash that a ClusterResourceSetBinding shows for the
// payload of these objects.
func PayloadHash(objects []*unstructured.Unstructured) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(encodePayload(objects)))
}

func encodePayload(objects []*unstructured.Unstructured) []byte {
	// Cluster API (1.14) fails on a payload of fewer than 32 bytes.
	documents := [][]byte{[]byte("# Written by provisionerd for one workspace.\n")}
	for _, object := range objects {
		documents = append(documents, must(document.YAML(object.Object)))
	}
	return bytes.Join(documents, []byte("---\n"))
}

// resourceSet serves both API versions, which agree on every field set here.
func (r Renderer) resourceSet(name string, strategy addonsv1.ClusterResourceSetStrategy, payloads ...*unstructured.Unstructured) *unstructured.Unstructured {
	set := &addonsv1.ClusterResourceSet{ObjectMeta: r.hostMeta(name), Spec: addonsv1.ClusterResourceSetSpec{
		ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{LabelWorkspaceID: r.Build.WorkspaceID}},
		Strategy:        string(strategy),
	}}
	for _, payload := range payloads {
		set.Spec.Resources = append(set.Spec.Resources, addonsv1.ResourceRef{Kind: payload.GetKind(), Name: payload.GetName()})
	}
	return Object(addonsv1.GroupVersion.Group+"/"+r.Site.ClusterAPIVersion, "ClusterResourceSet", set)
}

// HelmValues returns the chart's values as YAML.
func (r Renderer) HelmValues() string { return helmValues(r.Spec.Cluster, r.publicHost()).String() }

func (r Renderer) vcluster() *unstructured.Unstructured {
	meta := r.hostMeta(ClusterName)
	// Without this the provider's main branch (October 2025) loops on "no controller owner reference found".
	meta.Annotations = map[string]string{"vcluster.loft.sh/skip-infrastructure-cluster-patch": "true"}
	chart := r.Spec.Cluster.VCluster.Chart
	return custom(VClusterAPIVersion, VClusterKind, meta, map[string]any{
		"controlPlaneEndpoint": map[string]any{"host": InternalHost(r.Build.WorkspaceID), "port": int64(443)},
		"helmRelease": map[string]any{
			"chart":  map[string]any{"repo": chart.Repo, "name": chart.Name, "version": chart.Version},
			"values": r.HelmValues(),
		},
	})
}

func (r Renderer) cluster() *unstructured.Unstructured {
	meta, host := r.hostMeta(ClusterName), InternalHost(r.Build.WorkspaceID)
	if r.Site.ClusterAPIVersion == clusterv1beta1.GroupVersion.Version {
		ref := &corev1.ObjectReference{APIVersion: VClusterAPIVersion, Kind: VClusterKind, Namespace: meta.Namespace, Name: ClusterName}
		return Object(clusterv1beta1.GroupVersion.String(), "Cluster", &clusterv1beta1.Cluster{ObjectMeta: meta, Spec: clusterv1beta1.ClusterSpec{
			ControlPlaneEndpoint: clusterv1beta1.APIEndpoint{Host: host, Port: 443},
			ControlPlaneRef:      ref,
			InfrastructureRef:    ref,
		}})
	}
	ref := clusterv1.ContractVersionedObjectReference{APIGroup: VClusterGroup, Kind: VClusterKind, Name: ClusterName}
	return Object(clusterv1.GroupVersion.String(), "Cluster", &clusterv1.Cluster{ObjectMeta: meta, Spec: clusterv1.ClusterSpec{
		ControlPlaneEndpoint: clusterv1.APIEndpoint{Host: host, Port: 443},
		ControlPlaneRef:      ref,
		InfrastructureRef:    ref,
	}})
}
