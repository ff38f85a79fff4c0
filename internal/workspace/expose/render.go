// Package expose makes the object through which a vcluster's API server is reached
// from outside, and reads from its status whether it works. It does no I/O.
package expose

import (
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// GatewayGroup is the API group of TLSRoute.
const GatewayGroup = "gateway.networking.k8s.io"

// Host returns the name or address at which clients reach the API server. It is empty for a cluster that is not exposed.
func Host(r render.Renderer) string {
	switch expose := r.Spec.Cluster.Expose; {
	case expose == nil:
		return ""
	case expose.Domain == "":
		return r.Site.LoadBalancerAddress
	default:
		return r.Build.WorkspaceID + "." + expose.Domain
	}
}

// Object returns the object that the expose block asks for.
func Object(r render.Renderer) *unstructured.Unstructured {
	expose, host := r.Spec.Cluster.Expose, Host(r)
	meta := r.HostMeta(spec.ExposeName)
	meta.Annotations = expose.Annotations
	var class *string
	if expose.Class != "" {
		class = &expose.Class
	}
	backends := []any{map[string]any{"name": spec.ClusterName, "port": int64(443)}}

	switch expose.Type {
	case spec.Ingress:
		meta.Annotations = spec.Overlay(map[string]string{
			"nginx.ingress.kubernetes.io/ssl-passthrough":  "true",
			"nginx.ingress.kubernetes.io/backend-protocol": "HTTPS",
			"haproxy.org/ssl-passthrough":                  "true",
		}, expose.Annotations)
		return kube.FromTyped("networking.k8s.io/v1", "Ingress", &networkingv1.Ingress{ObjectMeta: meta, Spec: networkingv1.IngressSpec{
			IngressClassName: class,
			Rules: []networkingv1.IngressRule{{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{
				HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
					Path:     "/",
					PathType: new(networkingv1.PathTypePrefix),
					Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
						Name: spec.ClusterName, Port: networkingv1.ServiceBackendPort{Number: 443},
					}},
				}}},
			}}},
		}})

	case spec.TLSRoute:
		parent := map[string]any{"name": expose.Gateway.Name, "namespace": expose.Gateway.Namespace}
		if expose.Gateway.Listener != "" {
			parent["sectionName"] = expose.Gateway.Listener
		}
		return kube.Custom(kube.KindOf(GatewayGroup+"/"+r.Site.TLSRouteVersion, "TLSRoute"), meta, map[string]any{
			"parentRefs": []any{parent},
			"hostnames":  []any{host},
			"rules":      []any{map[string]any{"backendRefs": backends}},
		})

	case spec.HTTPProxy:
		spec := map[string]any{
			"virtualhost": map[string]any{"fqdn": host, "tls": map[string]any{"passthrough": true}},
			"tcpproxy":    map[string]any{"services": backends},
		}
		if class != nil {
			spec["ingressClassName"] = *class
		}
		return kube.Custom(kube.KindOf("projectcontour.io/v1", "HTTPProxy"), meta, spec)

	default:
		if expose.Domain != "" {
			meta.Annotations = spec.Overlay(map[string]string{"external-dns.alpha.kubernetes.io/hostname": host}, expose.Annotations)
		}
		return kube.FromTyped("v1", "Service", &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
			Type:              corev1.ServiceTypeLoadBalancer,
			LoadBalancerClass: class,
			Selector:          spec.ControlPlaneLabels(),
			Ports:             []corev1.ServicePort{{Name: "https", Protocol: corev1.ProtocolTCP, Port: expose.Port, TargetPort: intstr.FromInt32(spec.ControlPlanePort)}},
		}})
	}
}

// Endpoint returns the URL that a vcluster's published kubeconfig names.
func Endpoint(r render.Renderer) string {
	if host := Host(r); host != "" {
		return "https://" + net.JoinHostPort(host, strconv.Itoa(int(r.Spec.Cluster.Expose.Port)))
	}
	return "https://" + r.Build.InternalHost() + ":443"
}
