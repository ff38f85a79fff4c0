// Package render turns a spec into the objects that every kind of cluster has:
// namespaces, quotas, policies, claims and agents. It does no I/O.
package render

import (
	"encoding/base64"
	"encoding/json"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Site is what rendering must know of the management cluster.
type Site struct {
	// ClusterAPIVersion is "v1beta2" or "v1beta1".
	ClusterAPIVersion string
	// TLSRouteVersion is the Gateway API version that serves TLSRoute.
	TLSRouteVersion string
	// LoadBalancerAddress is set once a load balancer without a domain has one.
	LoadBalancerAddress string
	// CoderNamespaces and Reachable say where Coder and the proxies are.
	CoderNamespaces []string
	Reachable       []netip.AddrPort
	// ServicesNearCoder are all Services of the CoderNamespaces.
	ServicesNearCoder []*corev1.Service
	// CoderServices holds the addresses of each [ServiceHost] among [Renderer.CoderURLs].
	CoderServices map[string][]netip.Addr
	// Network is that of the management cluster, or of an existing one.
	Network Network
	// Present holds how many objects of some kinds the quota's namespace has already, by the quota's name for them.
	Present corev1.ResourceList
	// ControlPlaneNode is set once a vcluster's control plane runs.
	ControlPlaneNode string
	// OpenShift says that the cluster which runs the pods gives each namespace a range of user ids, and refuses all others.
	OpenShift bool
	// StorageClasses are those of a vcluster's management cluster.
	StorageClasses []*storagev1.StorageClass
	// InstalledValues are the Helm values of a control plane whose volumes have their class already.
	InstalledValues spec.Values
	// MetricsServer is set if the template asks for it, and the management cluster has one.
	MetricsServer *ServiceReference
	// MetricsService is the Service that MetricsServer names, if it could be read.
	MetricsService *corev1.Service
}

// ServiceReference names the port of a Service, as an APIService does.
type ServiceReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      int64  `json:"port"`
}

// Renderer turns a spec into objects.
type Renderer struct {
	Spec  *spec.Spec
	Build spec.Build
	Site  Site
	// Record, if set, holds volumes that have left the template and still count
	// towards the quota.
	Record *record.Record
}

// PullSecret returns the Secret with the logins of the template's image_pull_secret blocks, if it has any.
func (r Renderer) PullSecret() []*kube.Object {
	logins := r.Spec.Cluster.PullSecrets
	if len(logins) == 0 {
		return nil
	}
	auths := map[string]map[string]string{}
	for _, login := range logins {
		auths[login.Registry] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))}
	}
	return []*kube.Object{kube.FromTyped("v1", "Secret", &corev1.Secret{
		ObjectMeta: r.HostMeta(spec.PullSecretName),
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: document.Must(json.Marshal(map[string]any{"auths": auths}))},
	})}
}

// Namespace returns the workspace's host namespace.
func (r Renderer) Namespace() *unstructured.Unstructured {
	return r.confinedNamespace(r.Build.Namespace)
}

func (r Renderer) confinedNamespace(name string) *unstructured.Unstructured {
	isolation := r.Spec.Cluster.Isolation
	meta := r.meta("", name)
	meta.Labels = spec.Overlay(r.Spec.Cluster.NamespaceLabels, r.Build.CostLabels(), meta.Labels)
	meta.Labels[spec.LabelPodSecurity] = isolation.PodSecurity
	meta.Labels[spec.LabelExternalIPs] = map[bool]string{false: "deny", true: "allow"}[isolation.ExternalIPs]
	meta.Annotations = spec.Overlay(r.Spec.Cluster.NamespaceAnnotations, map[string]string{
		spec.AnnotationCoderURL:  r.Build.CoderURL,
		spec.AnnotationOwner:     r.Build.Owner,
		spec.AnnotationWorkspace: r.Build.WorkspaceName,
	})
	if r.Build.MadeAhead() {
		meta.Labels[spec.LabelSpareID] = r.Build.ClusterID
	}
	r.markForPolicies(&meta)
	return kube.FromTyped("v1", "Namespace", &corev1.Namespace{ObjectMeta: meta})
}

func (r Renderer) meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: spec.Labels(r.Build.LabelID())}
}

func (r Renderer) HostMeta(name string) metav1.ObjectMeta {
	return r.meta(r.Build.Namespace, name)
}
