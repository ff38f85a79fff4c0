package workspace

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net"
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Build identifies the build that objects are rendered for.
type Build struct {
	ID string
	Layout
	WorkspaceName string
	Owner         string
	CoderURL      string
}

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
	// CoderServices holds the addresses of each [ServiceHost] among [Renderer.CoderURLs].
	CoderServices map[string][]netip.Addr
	// Network is that of the management cluster, or of an existing one.
	Network Network
}

// Renderer turns a spec into objects.
type Renderer struct {
	Spec  *Spec
	Build Build
	Site  Site
	// Record, if set, holds volumes that have left the template and still count
	// towards the quota.
	Record *Record
}

const pullSecretName = "image-pull"

// Namespace returns the workspace's host namespace.
func (r Renderer) Namespace() *unstructured.Unstructured {
	return r.confinedNamespace(r.Build.Namespace)
}

func (r Renderer) confinedNamespace(name string) *unstructured.Unstructured {
	isolation := r.Spec.Cluster.Isolation
	meta := r.meta("", name)
	meta.Labels["pod-security.kubernetes.io/enforce"] = isolation.PodSecurity
	meta.Labels[LabelExternalIPs] = map[bool]string{false: "deny", true: "allow"}[isolation.ExternalIPs]
	meta.Annotations = map[string]string{
		AnnotationCoderURL:  r.Build.CoderURL,
		AnnotationOwner:     r.Build.Owner,
		AnnotationWorkspace: r.Build.WorkspaceName,
	}
	return Object("v1", "Namespace", &corev1.Namespace{ObjectMeta: meta})
}

// Surroundings returns the host objects that must exist before any pod does,
// and that come and go with the template's settings.
func (r Renderer) Surroundings() []*unstructured.Unstructured {
	if r.Build.Kind != KindVCluster {
		return nil
	}
	objects := append(r.quotas(r.Build.Namespace), r.networkPolicies(r.Build.Namespace)...)
	if logins := r.Spec.Cluster.PullSecrets; len(logins) > 0 {
		auths := map[string]map[string]string{}
		for _, login := range logins {
			auths[login.Registry] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))}
		}
		objects = append(objects, Object("v1", "Secret", &corev1.Secret{
			ObjectMeta: r.hostMeta(pullSecretName),
			Type:       corev1.SecretTypeDockerConfigJson,
			Data:       map[string][]byte{corev1.DockerConfigJsonKey: must(json.Marshal(map[string]any{"auths": auths}))},
		}))
	}
	if r.Spec.Cluster.Expose != nil {
		objects = append(objects, r.Exposure())
	}
	return objects
}

// Confinement returns what keeps a workspace to its share of an existing cluster.
func (r Renderer) Confinement() []*unstructured.Unstructured {
	if r.Build.Kind != KindExisting {
		return nil
	}
	return append(r.quotas(r.Build.InnerNamespace()), r.networkPolicies(r.Build.InnerNamespace())...)
}

// Endpoint returns the URL that a vcluster's published kubeconfig names.
func (r Renderer) Endpoint() string {
	if host := r.publicHost(); host != "" {
		return "https://" + net.JoinHostPort(host, strconv.Itoa(int(r.Spec.Cluster.Expose.Port)))
	}
	return "https://" + InternalHost(r.Build.WorkspaceID) + ":443"
}

func (r Renderer) meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: Labels(r.Build.WorkspaceID)}
}

func (r Renderer) hostMeta(name string) metav1.ObjectMeta {
	return r.meta(r.Build.Namespace, name)
}

// Object converts a typed object to what is sent to an API server.
func Object(apiVersion, kind string, typed runtime.Object) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(must(json.Marshal(typed)), &object.Object); err != nil {
		panic(err)
	}
	delete(object.Object, "status")
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	return object
}

// custom builds an object whose Go type would be a dependency of its own.
func custom(apiVersion, kind string, meta metav1.ObjectMeta, spec map[string]any) *unstructured.Unstructured {
	object := Object(apiVersion, kind, &metav1.PartialObjectMetadata{ObjectMeta: meta})
	object.Object["spec"] = spec
	return object
}

// must is for marshalling this package's own types, which cannot fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// overlay returns the union of maps, in which later ones win.
func overlay[M ~map[K]V, K comparable, V any](layers ...M) M {
	merged := M{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}
