package expose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Problem says why an expose block's route carries no traffic, and what to change.
type Problem struct{ Reason, Remedy string }

// TLSRouteStatus is what is read of a TLSRoute, in any of its API versions.
type TLSRouteStatus struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Parents []struct {
			ParentRef struct {
				Name        string `json:"name"`
				Namespace   string `json:"namespace"`
				SectionName string `json:"sectionName"`
			} `json:"parentRef"`
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"parents"`
	} `json:"status"`
}

// Problem returns nil once a listener of the Gateway has accepted the route as it now is.
func (route *TLSRouteStatus) Problem(expose spec.Expose) *Problem {
	gateway := expose.Gateway
	name := "Gateway " + gateway.Namespace + "/" + gateway.Name
	problem := &Problem{
		Reason: name + " has neither accepted nor refused it",
		Remedy: "Check the name and namespace in the template's gateway block, and that the Gateway's controller runs and supports TLSRoute.",
	}
	// Some controllers write an entry for each listener, of which one is enough.
	for _, parent := range route.Status.Parents {
		ref := parent.ParentRef
		if ref.Name != gateway.Name || ref.Namespace != gateway.Namespace || gateway.Listener != "" && ref.SectionName != gateway.Listener {
			continue
		}
		accepted := currentCondition(parent.Conditions, "Accepted", route.Generation)
		resolved := currentCondition(parent.Conditions, "ResolvedRefs", route.Generation)
		switch {
		case accepted == nil || accepted.Status == metav1.ConditionUnknown:
		case accepted.Status == metav1.ConditionFalse:
			problem = &Problem{name + " refuses it: " + explainCondition(accepted), gatewayRemedy(accepted.Reason, expose)}
		case resolved != nil && resolved.Status == metav1.ConditionFalse:
			return &Problem{name + " cannot use its Service: " + explainCondition(resolved), "The operator should read the log of the Gateway's controller."}
		default:
			return nil
		}
	}
	return problem
}

func gatewayRemedy(reason string, expose spec.Expose) string {
	const passthrough = "a listener with protocol TLS and tls.mode Passthrough"
	switch reason {
	case "NotAllowedByListeners":
		return fmt.Sprintf("A Gateway takes routes from its own namespace alone by default. The operator must give it %s, "+
			"whose allowedRoutes.namespaces is {from: Selector, selector: {matchLabels: {%s: %s}}}.", passthrough, spec.LabelManagedBy, spec.ManagedBy)
	case "NoMatchingListenerHostname":
		return fmt.Sprintf("Set the listener's hostname to *.%s, or the template's domain to the listener's.", expose.Domain)
	}
	return "The template's gateway block must name " + passthrough + "."
}

// HTTPProxyStatus is what is read of Contour's HTTPProxy.
type HTTPProxyStatus struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions []struct {
			metav1.Condition `json:",inline"`
			// The condition's own message only says that there are errors.
			Errors []metav1.Condition `json:"errors"`
		} `json:"conditions"`
	} `json:"status"`
}

// Problem returns nil once Contour has found the proxy valid as it now is.
func (proxy *HTTPProxyStatus) Problem(expose spec.Expose) *Problem {
	for _, c := range proxy.Status.Conditions {
		if c.Type != "Valid" || isStale(c.Condition, proxy.Generation) || c.Status == metav1.ConditionUnknown {
			continue
		}
		if c.Status == metav1.ConditionTrue {
			return nil
		}
		var reasons []string
		for _, detail := range c.Errors {
			reasons = append(reasons, explainCondition(&detail))
		}
		problem := &Problem{
			Reason: "Contour finds it invalid: " + cmp.Or(strings.Join(reasons, "; "), explainCondition(&c.Condition)),
			Remedy: "Correct the template's expose block, or Contour's settings.",
		}
		if slices.ContainsFunc(c.Errors, func(e metav1.Condition) bool { return e.Type == "RootNamespaceError" }) {
			problem.Remedy = "Each workspace has a namespace of its own, so the operator must run Contour without --root-namespaces."
		}
		return problem
	}
	return &Problem{"Contour has not taken it up", "Check that Contour runs. " + classRemedy(expose)}
}

// Handshake is how a TLS handshake with an ingress controller ended.
type Handshake int

// The ends of a handshake.
const (
	// NoAnswer proves nothing, since the provisioner need not be able to reach the controller.
	NoAnswer Handshake = iota
	ClusterAnswered
	OtherCertificate
)

// IngressStatus is what can be seen of an Ingress, which has no conditions.
type IngressStatus struct {
	Ingress *networkingv1.Ingress
	// Event is its newest event, or nil.
	Event *corev1.Event
}

// Host returns the name that clients ask for.
func (s IngressStatus) Host() string {
	if len(s.Ingress.Spec.Rules) == 0 {
		return ""
	}
	return s.Ingress.Spec.Rules[0].Host
}

// Address returns where a controller that has taken up the Ingress listens, or nothing.
func (s IngressStatus) Address() string {
	if published := s.Ingress.Status.LoadBalancer.Ingress; len(published) > 0 {
		return cmp.Or(published[0].Hostname, published[0].IP)
	}
	if s.Event != nil && s.Event.Type == corev1.EventTypeNormal {
		// ingress-nginx sends an event at once, and its address up to a minute later.
		return s.Host()
	}
	return ""
}

// Problem returns nil unless something shows that the Ingress does not work.
func (s IngressStatus) Problem(expose spec.Expose, handshake Handshake) *Problem {
	switch {
	case handshake == ClusterAnswered:
		return nil
	case handshake == OtherCertificate:
		return &Problem{
			Reason: "the ingress controller at " + s.Address() + " answers with its own certificate, and so does not pass TLS through",
			Remedy: `The operator must switch that on, for ingress-nginx with --enable-ssl-passthrough. If the controller cannot, use type = "tlsroute" in the template's expose block.`,
		}
	case s.Event != nil && s.Event.Type == corev1.EventTypeWarning:
		return &Problem{s.Event.Reason + ": " + s.Event.Message, "Correct the class or annotations in the template's expose block."}
	case s.Address() == "":
		return &Problem{"no ingress controller has given it an address", "Check that one runs. " + classRemedy(expose)}
	}
	return nil
}

func classRemedy(expose spec.Expose) string {
	if expose.Class == "" {
		return "Unless it serves objects without a class, set class in the template's expose block."
	}
	return fmt.Sprintf("It must serve the class %q of the template's expose block.", expose.Class)
}

// isStale says that a condition is about an earlier spec. Not every controller says which it is about.
func isStale(c metav1.Condition, generation int64) bool {
	return c.ObservedGeneration != 0 && c.ObservedGeneration < generation
}

func currentCondition(conditions []metav1.Condition, conditionType string, generation int64) *metav1.Condition {
	if c := meta.FindStatusCondition(conditions, conditionType); c != nil && !isStale(*c, generation) {
		return c
	}
	return nil
}

func explainCondition(c *metav1.Condition) string {
	return strings.TrimSuffix(c.Reason+": "+c.Message, ": ")
}
