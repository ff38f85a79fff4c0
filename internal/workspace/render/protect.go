package render

import (
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// ProtectionPolicy names the admission policy that refuses a careless delete, and its binding.
const ProtectionPolicy = "provisionerd-protect"

// fromOwner selects the requests of a workspace's owner and of what they install.
// They have service accounts only. Kubernetes' controllers have theirs in kube-system,
// and vcluster's syncer, the nodes and the provisioner have certificates.
const fromOwner = `request.userInfo.username.startsWith('system:serviceaccount:') &&
  (!request.userInfo.username.startsWith('system:serviceaccount:kube-system:') ||
   request.userInfo.username.startsWith('system:serviceaccount:kube-system:` + AccessBinding + `-'))`

// Protection returns the admission policy by which the volumes, the agents and their
// namespace refuse a delete that was not announced. A cluster that is not the workspace's own gets none.
func (r Renderer) Protection() []*unstructured.Unstructured {
	if r.Build.Kind.Is().Confined {
		return nil
	}
	namespaces := []string{r.Build.InnerNamespace()}
	if r.Record != nil {
		namespaces = append(namespaces, r.Record.Namespaces...)
	}
	deletesOf := func(group string, resources ...string) admissionv1.NamedRuleWithOperations {
		return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Delete},
			Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: resources},
		}}
	}
	protected := fmt.Sprintf(`request.resource.resource == 'namespaces' ? oldObject.metadata.name in ['%[1]s'] :
  (!has(oldObject.metadata.namespace) || oldObject.metadata.namespace in ['%[1]s']) &&
  has(oldObject.metadata.labels) && ('%[2]s' in oldObject.metadata.labels || '%[3]s' in oldObject.metadata.labels)`,
		strings.Join(namespaces, "', '"), spec.LabelVolume, spec.LabelPod)
	loss := `request.resource.resource == 'namespaces' ? 'it holds the agent and the volumes of this workspace, with all their files' :
  request.resource.resource == 'persistentvolumeclaims' ? 'it is a volume of this workspace, and its files would be lost' :
  'the agent of this workspace needs it, and you would lose your connection'`
	flag := `has(oldObject.metadata.namespace) ? '-n ' + oldObject.metadata.namespace + ' ' : ''`
	message := fmt.Sprintf(`variables.loss + '. To delete it all the same, first run: kubectl ' + variables.flag + 'annotate ' + `+
		`request.resource.resource + '/' + oldObject.metadata.name + ' %s=true'`, spec.AnnotationAllowDelete)

	meta, apiVersion := r.meta("", ProtectionPolicy), admissionv1.SchemeGroupVersion.String()
	return []*unstructured.Unstructured{
		kube.FromTyped(apiVersion, "ValidatingAdmissionPolicy", &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{
				deletesOf("", "namespaces", "persistentvolumeclaims", "pods", "secrets", "serviceaccounts"),
				deletesOf("apps", "deployments", "replicasets"),
				deletesOf("rbac.authorization.k8s.io", "clusterrolebindings"),
			}},
			MatchConditions: []admissionv1.MatchCondition{{Name: "from-owner", Expression: fromOwner}, {Name: "protected", Expression: protected}},
			Variables:       []admissionv1.Variable{{Name: "loss", Expression: loss}, {Name: "flag", Expression: flag}},
			Validations: []admissionv1.Validation{{
				Expression:        fmt.Sprintf(`oldObject.metadata.?annotations[?'%s'].orValue('') == 'true'`, spec.AnnotationAllowDelete),
				MessageExpression: message,
				Reason:            new(metav1.StatusReasonForbidden),
			}},
		}}),
		kube.FromTyped(apiVersion, "ValidatingAdmissionPolicyBinding", &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: ProtectionPolicy, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}}),
	}
}
