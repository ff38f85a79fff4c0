package vcluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const endpointSlices kube.Kind = "discovery.k8s.io/v1 EndpointSlice"

const annotationInnerName = "vcluster.loft.sh/object-name"

// closeBackends ends what the management cluster's policies would refuse today, and admitted before the workspace came under them.
//
// It deletes nothing, since a running vcluster answers the deletion of a copy by deleting the owner's object.
// It edits fields that vcluster copies only to the host, and the policies refuse the syncer's attempts to put them back.
func (s *starter) closeBackends(ctx context.Context) error {
	if s.Spec.Cluster.Ingresses == nil || !s.Existed {
		return nil
	}
	namespace := s.Build.Namespace
	services, err := kube.List[corev1.Service](ctx, s.Client, kube.Services.Key(namespace, ""), "")
	if err != nil {
		return err
	}
	ingresses, err := kube.List[networkingv1.Ingress](ctx, s.Client, kube.Ingresses.Key(namespace, ""), spec.LabelSynced)
	if err != nil {
		return err
	}
	for _, ingress := range ingresses {
		rules, closed := withoutOpenBackends(ingress.Spec.Rules, services)
		if !closed {
			continue
		}
		s.Report.Warnf("The Ingress %s/%s no longer serves the paths whose Service is an ExternalName or has no selector.",
			ingress.Annotations[claims.AnnotationInnerNamespace], ingress.Annotations[annotationInnerName])
		edited := kube.FromTyped("networking.k8s.io/v1", "Ingress", &networkingv1.Ingress{Spec: networkingv1.IngressSpec{Rules: rules}})
		if err := s.Write.Patch(ctx, s.Client, map[string]any{"spec": edited.Object["spec"]}, kube.Ingresses.Key(namespace, ingress.Name)); err != nil {
			return err
		}
	}
	return s.emptyHandMadeSlices(ctx)
}

// emptyHandMadeSlices is needed because such a slice goes on serving a Service that gains a selector.
func (s *starter) emptyHandMadeSlices(ctx context.Context) error {
	all, err := kube.List[discoveryv1.EndpointSlice](ctx, s.Client, endpointSlices.Key(s.Build.Namespace, ""), spec.LabelSynced)
	if err != nil {
		return err
	}
	var keys []kube.Key
	for _, slice := range all {
		// Those of Kubernetes' controllers have their Service's labels, and none of vcluster's annotations.
		if slice.Annotations[annotationInnerName] != "" && len(slice.Endpoints) > 0 {
			keys = append(keys, endpointSlices.Key(slice.Namespace, slice.Name))
		}
	}
	return s.Write.Patch(ctx, s.Client, map[string]any{"endpoints": []any{}}, keys...)
}

// withoutOpenBackends takes from an Ingress's rules the paths whose Service can lead to any address, and says whether there were any.
func withoutOpenBackends(rules []networkingv1.IngressRule, services []*corev1.Service) (kept []networkingv1.IngressRule, changed bool) {
	isOpen := func(path networkingv1.HTTPIngressPath) bool {
		return path.Backend.Service != nil && slices.ContainsFunc(services, func(service *corev1.Service) bool {
			return service.Name == path.Backend.Service.Name && (service.Spec.Type == corev1.ServiceTypeExternalName || len(service.Spec.Selector) == 0)
		})
	}
	for _, rule := range rules {
		if rule.HTTP != nil && slices.ContainsFunc(rule.HTTP.Paths, isOpen) {
			paths := slices.DeleteFunc(slices.Clone(rule.HTTP.Paths), isOpen)
			if rule.HTTP, changed = nil, true; len(paths) > 0 {
				rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: paths}
			}
		}
		kept = append(kept, rule)
	}
	return kept, changed
}
