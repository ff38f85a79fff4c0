package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// LimitPolicy names the admission policy that writes the default limits into a vcluster's pods, and its binding.
const LimitPolicy = "provisionerd-limits"

// Limits returns the admission policy that gives a vcluster's pods the limits that the host's LimitRange would give their copies,
// where kubectl does not show them. It also does what [workload.Defaults.Fit] does. A cluster that has no such policies gets none.
func (r Renderer) Limits() []*unstructured.Unstructured {
	apiVersion := r.Spec.Cluster.VCluster.MutationAPI()
	if apiVersion == "" {
		return nil
	}
	// Without a default limit the policy matches no pod. It is still written, to replace that of an earlier start.
	conditions, mutations := []string{"false"}, []admissionv1.Mutation{celMutation("Object{}")}
	defaults := r.Spec.Cluster.Isolation.Defaults()
	for _, name := range slices.Sorted(maps.Keys(defaults.Limits)) {
		limit := defaults.Limits[name]
		fallback, hasDefault := defaults.Requests[name]
		if !hasDefault {
			fallback = limit
		}
		// Without a request of its own, a container with a limit would request all of that.
		request := fmt.Sprintf(`string(c.?resources.?requests[?%q].orValue('%s'))`, name, &fallback)
		resources := fmt.Sprintf(`requests: {%[1]q: %[2]s}, limits: {%[1]q: quantity(%[2]s).isGreaterThan(quantity('%[3]s')) ? %[2]s : '%[3]s'}`, name, request, &limit)
		for _, list := range []string{"initContainers", "containers"} {
			lacking := fmt.Sprintf(`object.spec.?%s.orValue([]).filter(c, !c.?resources.?limits[?%q].hasValue())`, list, name)
			conditions = append(conditions, "size("+lacking+") > 0")
			mutations = append(mutations, celMutation(fmt.Sprintf(
				`size(%[1]s) == 0 ? Object{} : Object{spec: Object.spec{%[2]s: %[1]s.map(c, Object.spec.%[2]s{name: c.name, resources: Object.spec.%[2]s.resources{%[3]s}})}}`,
				lacking, list, resources)))
		}
	}
	meta := r.meta("", LimitPolicy)
	return []*unstructured.Unstructured{
		kube.FromTyped(apiVersion, "MutatingAdmissionPolicy", &admissionv1.MutatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.MutatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}}}},
			MatchConditions:    []admissionv1.MatchCondition{{Name: "lacks-a-limit", Expression: strings.Join(conditions, " ||\n")}},
			Mutations:          mutations,
			FailurePolicy:      new(admissionv1.Ignore),
			ReinvocationPolicy: admissionv1.IfNeededReinvocationPolicy,
		}}),
		kube.FromTyped(apiVersion, "MutatingAdmissionPolicyBinding", &admissionv1.MutatingAdmissionPolicyBinding{
			ObjectMeta: meta, Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: LimitPolicy},
		}),
	}
}

func celMutation(expression string) admissionv1.Mutation {
	return admissionv1.Mutation{PatchType: admissionv1.PatchTypeApplyConfiguration, ApplyConfiguration: &admissionv1.ApplyConfiguration{Expression: expression}}
}
