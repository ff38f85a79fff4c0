package converge

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// An owner's admission webhook or policy can refuse the agent, and one whose server
// is gone refuses everything. Kubernetes never sends changes to those objects through
// admission, so the provisioner can always add a match condition that exempts the agent.

const (
	admissionGroup = "admissionregistration.k8s.io"
	// exemptionName names that match condition.
	exemptionName = "provisionerd/agent"
)

// hook is an admission webhook or policy.
type hook struct {
	object *kube.Object
	// name is the one that its refusals give.
	name string
	// fields is the part of object that has the match conditions.
	fields map[string]any
}

// hooksOf returns a policy, or each webhook of a configuration.
func hooksOf(object *kube.Object) []hook {
	if spec, ok := object.Object["spec"].(map[string]any); ok {
		return []hook{{object, object.GetName(), spec}}
	}
	var hooks []hook
	webhooks, _ := object.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		if fields, ok := webhook.(map[string]any); ok {
			name, _ := fields["name"].(string)
			hooks = append(hooks, hook{object, name, fields})
		}
	}
	return hooks
}

func (h hook) mutates() bool { return strings.HasPrefix(h.object.GetKind(), "Mutating") }

func isExemption(condition any) bool {
	fields, _ := condition.(map[string]any)
	return fields["name"] == exemptionName
}

func (h hook) conditions() []any {
	conditions, _ := h.fields["matchConditions"].([]any)
	return conditions
}

func (h hook) exempts() bool { return slices.ContainsFunc(h.conditions(), isExemption) }

// concernsPods says whether the hook sees any of the requests by which a Deployment becomes a running pod.
func (h hook) concernsPods() bool {
	rules, _, _ := unstructured.NestedSlice(h.fields, "rules")
	policyRules, _, _ := unstructured.NestedSlice(h.fields, "matchConstraints", "resourceRules")
	return slices.ContainsFunc(slices.Concat(rules, policyRules), func(rule any) bool {
		fields, _ := rule.(map[string]any)
		groups, _, _ := unstructured.NestedStringSlice(fields, "apiGroups")
		resources, _, _ := unstructured.NestedStringSlice(fields, "resources")
		return slices.ContainsFunc(groups, func(group string) bool { return group == "" || group == "apps" || group == "*" }) &&
			slices.ContainsFunc(resources, func(resource string) bool {
				parent, _, _ := strings.Cut(resource, "/")
				return slices.Contains([]string{"*", "deployments", "replicasets", "pods", "nodes", "persistentvolumeclaims", "persistentvolumes"}, parent)
			})
	})
}

var hookInMessage = regexp.MustCompile(`webhook "([^"]+)"|[pP]olicy '([^']+)'`)

// refusingHook returns the name of the webhook or policy that an API server's message blames, if any.
func refusingHook(message string) string {
	if match := hookInMessage.FindStringSubmatch(message); match != nil {
		return match[1] + match[2]
	}
	return ""
}

func listHooks(ctx context.Context, inner *innerCluster) ([]hook, error) {
	kinds := []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"}
	found, err := inParallel(ctx, kinds, func(ctx context.Context, name string) ([]hook, error) {
		version, err := inner.FirstServed(ctx, schema.GroupKind{Group: admissionGroup, Kind: name}, "v1", "v1beta1")
		if errors.Is(err, kube.ErrNotServed) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		objects, err := inner.List(ctx, kind{admissionGroup + "/" + version, name}.key("", ""), "")
		var hooks []hook
		for i := range objects {
			if objects[i].GetName() != workspace.ProtectionPolicy {
				hooks = append(hooks, hooksOf(&objects[i])...)
			}
		}
		return hooks, err
	})
	return slices.Concat(found...), err
}

// exemptFrom exempts the agent from the chosen hooks, and says whether any was in force.
func (w *Workspace) exemptFrom(ctx context.Context, inner *innerCluster, chosen func(hook) bool) (bool, error) {
	hooks, err := listHooks(ctx, inner)
	hooks = slices.DeleteFunc(hooks, func(h hook) bool { return h.exempts() || !chosen(h) })
	if err != nil || len(hooks) == 0 {
		return false, err
	}
	if err := w.remember(ctx, func(record *workspace.Record) { record.Exemptions = true }); err != nil {
		return false, err
	}
	// kube-system has the cluster's DNS and the kubeconfig's account. Requests that come
	// from no service account are those of vcluster's syncer, the nodes and the provisioner.
	exemption := map[string]any{"name": exemptionName, "expression": fmt.Sprintf(
		`request.userInfo.username.startsWith('system:serviceaccount:') && !(has(request.namespace) && request.namespace in ['%s', 'kube-system'])`,
		w.build.InnerNamespace())}
	for _, h := range hooks {
		if err := w.setExemption(ctx, inner, h, exemption); err != nil {
			return false, err
		}
		w.noteExemption(h)
	}
	return true, nil
}

// setExemption gives a hook the match condition, or without one takes it away.
func (w *Workspace) setExemption(ctx context.Context, inner *innerCluster, h hook, exemption ...any) error {
	return w.fenced(ctx, inner.Client, []kube.Key{kube.KeyOf(h.object)}, func(_ int, live *kube.Object) error {
		if live == nil {
			return nil
		}
		for _, current := range hooksOf(live) {
			if current.name == h.name {
				current.fields["matchConditions"] = append(slices.DeleteFunc(current.conditions(), isExemption), exemption...)
			}
		}
		_, err := inner.Update(ctx, w.stamped(live, live))
		return err
	})
}

func (w *Workspace) noteExemption(h hook) {
	w.unapplied(kube.KeyOf(h.object).String(),
		fmt.Sprintf("%q was in the agent's way, so it no longer applies to the provisioner or in the namespaces %s and kube-system", h.name, w.build.InnerNamespace()),
		"Once it is mended, remove its match condition "+exemptionName+".")
}

// reviewExemptions names the exemptions that earlier builds made. The template's
// own hooks lose theirs, since its author wants them to apply if they can.
func (s *starter) reviewExemptions(ctx context.Context) error {
	if !s.record.Exemptions {
		return nil
	}
	hooks, err := listHooks(ctx, s.inner)
	if err != nil {
		return err
	}
	remain := false
	for _, h := range hooks {
		switch {
		case !h.exempts():
		case s.owns(h.object):
			if err := s.setExemption(ctx, s.inner, h); err != nil {
				return err
			}
		default:
			remain = true
			s.noteExemption(h)
		}
	}
	return s.remember(ctx, func(record *workspace.Record) { record.Exemptions = remain })
}
