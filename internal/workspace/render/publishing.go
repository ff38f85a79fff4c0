package render

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/deploy"
	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// The admission policies of a vcluster that concern what it publishes. Each has a binding of the same name.
const (
	ServicePolicy     = "provisionerd-services"
	ServiceTypePolicy = "provisionerd-service-types"
	UnpublishedPolicy = "provisionerd-unpublished"
)

// IngressSuffix returns how the workspace's published hosts end, or "" if it publishes none.
func (r Renderer) IngressSuffix() string {
	if published := r.Spec.Cluster.Ingresses; published != nil {
		return spec.IngressSuffix(r.Build.LabelID(), published.Domain)
	}
	return ""
}

// markForPolicies tells the Helm chart's admission policies what a host namespace may publish. It writes
// every mark, since a later apply would not remove one that the namespace was created with.
func (r Renderer) markForPolicies(meta *metav1.ObjectMeta) {
	cluster := r.Spec.Cluster
	if !cluster.Kind.Is().Virtual {
		return
	}
	published := cmp.Or(cluster.Ingresses, &spec.Ingresses{})
	meta.Labels[spec.LabelServices] = map[bool]string{true: "internal", false: "real"}[cluster.KeepsServicesInternal()]
	meta.Labels[spec.LabelIngresses] = map[bool]string{true: "confined", false: "free"}[cluster.ConfinesIngresses()]
	meta.Annotations["provisionerd/ingress-suffix"] = r.IngressSuffix()
	meta.Annotations["provisionerd/ingress-class"] = published.Class
	meta.Annotations["provisionerd/ingress-annotations"] = strings.Join(published.Annotations, ",")
}

func writesOf(group, resource string) admissionv1.NamedRuleWithOperations {
	return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
		Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource}},
	}}
}

// InternalServices returns the admission policy that makes ClusterIPs of a vcluster's LoadBalancer and NodePort
// Services. Where the template wants real ones it matches nothing, and so replaces that of an earlier start.
func (r Renderer) InternalServices() []*kube.Object {
	apiVersion := r.Spec.Cluster.VCluster.MutationAPI()
	if apiVersion == "" {
		return nil
	}
	// A Service that has its type already keeps it, and with it a real load balancer.
	outward := strconv.FormatBool(r.Spec.Cluster.KeepsServicesInternal()) +
		` && object.spec.type in ['LoadBalancer', 'NodePort'] && (oldObject == null || oldObject.spec.type != object.spec.type)`
	const mutated = "oldObject == null && object.metadata.?annotations[?'provisionerd/asked-type'].hasValue()"
	return slices.Concat(r.mutateServices(apiVersion, ServicePolicy, outward, deploy.InternalService()), r.mutateServices(apiVersion, ServiceTypePolicy, mutated, disownType))
}

// disownType leaves a Service's type to whoever applies it next. vcluster creates every Service under its own
// name as field manager, so the owner's next server-side apply of the type that they asked for would conflict.
const disownType = `dyn(object.metadata).?managedFields.orValue([]).transformList(i, entry,
  entry.manager == 'vcluster' && entry.fieldsV1[?'f:spec'][?'f:type'].hasValue(),
  JSONPatch{op: 'remove', path: '/metadata/managedFields/' + string(i) + '/fieldsV1/f:spec/f:type'})`

func (r Renderer) mutateServices(apiVersion, name, condition, patch string) []*kube.Object {
	meta := r.meta("", name)
	return []*kube.Object{
		kube.FromTyped(apiVersion, "MutatingAdmissionPolicy", &admissionv1.MutatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.MutatingAdmissionPolicySpec{
			MatchConstraints:   &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{writesOf("", "services")}},
			MatchConditions:    []admissionv1.MatchCondition{{Name: "outward", Expression: condition}},
			Mutations:          []admissionv1.Mutation{{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{Expression: patch}}},
			FailurePolicy:      new(admissionv1.Ignore),
			ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
		}}),
		kube.FromTyped(apiVersion, "MutatingAdmissionPolicyBinding", &admissionv1.MutatingAdmissionPolicyBinding{
			ObjectMeta: meta, Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: name},
		}),
	}
}

// Unpublished returns the admission policy that warns of an Ingress or a backend which nothing outside
// a vcluster will serve. It only explains: the management cluster's policies are what refuses.
func (r Renderer) Unpublished() []*kube.Object {
	cluster := r.Spec.Cluster
	if !cluster.Kind.Is().Virtual {
		return nil
	}
	published := cmp.Or(cluster.Ingresses, &spec.Ingresses{})
	// A list needs an element to have a type.
	allowed := string(document.Must(json.Marshal(slices.Concat([]string{""}, published.Annotations))))
	rules := []admissionv1.NamedRuleWithOperations{writesOf("networking.k8s.io", "ingresses")}
	if cluster.Ingresses != nil {
		rules = append(rules, writesOf("", "endpoints"), writesOf("discovery.k8s.io", "endpointslices"))
	}
	meta, apiVersion := r.meta("", UnpublishedPolicy), admissionv1.SchemeGroupVersion.String()
	return []*kube.Object{
		kube.FromTyped(apiVersion, "ValidatingAdmissionPolicy", &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: rules},
			MatchConditions: []admissionv1.MatchCondition{
				{Name: "confined", Expression: strconv.FormatBool(cluster.ConfinesIngresses())},
				// The cluster's own controllers write the endpoints of every Service with a selector.
				{Name: "by-hand", Expression: "request.resource.resource == 'ingresses' || " + fromOwner},
			},
			Variables: []admissionv1.Variable{
				{Name: "suffix", Expression: strconv.Quote(r.IngressSuffix())},
				{Name: "class", Expression: strconv.Quote(published.Class)},
				{Name: "annotations", Expression: allowed},
				{Name: "fault", Expression: "request.resource.resource == 'ingresses' ? (" + deploy.IngressFault() + ") : (" + deploy.BackendFault() + ")"},
			},
			Validations:   []admissionv1.Validation{{Expression: "variables.fault == ''", MessageExpression: "'this ' + request.kind.kind + ' is not published: ' + variables.fault"}},
			FailurePolicy: new(admissionv1.Ignore),
		}}),
		kube.FromTyped(apiVersion, "ValidatingAdmissionPolicyBinding", &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: UnpublishedPolicy, ValidationActions: []admissionv1.ValidationAction{admissionv1.Warn},
		}}),
	}
}

// MakeInternal does to one of the template's objects what [Renderer.InternalServices] does, since not every
// cluster has such policies. It leaves all but LoadBalancer and NodePort Services as they are.
func MakeInternal(object *kube.Object) {
	fields, _ := object.Object["spec"].(map[string]any)
	asked, _ := fields["type"].(string)
	if object.GroupVersionKind() != kube.Services.GroupVersionKind() || asked != "LoadBalancer" && asked != "NodePort" {
		return
	}
	fields["type"] = "ClusterIP"
	for name := range strings.FieldsSeq("allocateLoadBalancerNodePorts externalTrafficPolicy healthCheckNodePort loadBalancerClass loadBalancerIP loadBalancerSourceRanges") {
		delete(fields, name)
	}
	ports, _ := fields["ports"].([]any)
	for _, port := range ports {
		if port, ok := port.(map[string]any); ok {
			delete(port, "nodePort")
		}
	}
	annotations := spec.Overlay(object.GetAnnotations(), map[string]string{"provisionerd/asked-type": asked})
	delete(annotations, "service.beta.kubernetes.io/load-balancer-source-ranges")
	object.SetAnnotations(annotations)
}
