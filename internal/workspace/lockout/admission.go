package lockout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
)

// An owner's admission webhook or policy can refuse the agent, and one whose server
// is gone refuses everything. Kubernetes never sends changes to those objects through
// admission, so the provisioner can always add a match condition that exempts the agent.

const (
	admissionGroup = "admissionregistration.k8s.io"
	// exemptionName names that match condition.
	exemptionName = "provisionerd/agent"
)

// Hook is an admission webhook or policy.
type Hook struct {
	Object *kube.Object
	// name is what the API server calls the hook in a refusal.
	name string
	// fields is the part of object that has the match conditions.
	fields map[string]any
}

// hooksOf returns a policy, or each webhook of a configuration.
func hooksOf(object *kube.Object) []Hook {
	if spec, ok := object.Object["spec"].(map[string]any); ok {
		return []Hook{{object, object.GetName(), spec}}
	}
	var hooks []Hook
	webhooks, _ := object.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		if fields, ok := webhook.(map[string]any); ok {
			name, _ := fields["name"].(string)
			hooks = append(hooks, Hook{object, name, fields})
		}
	}
	return hooks
}

func (h Hook) Mutates() bool { return strings.HasPrefix(h.Object.GetKind(), "Mutating") }

func isExemption(condition any) bool {
	fields, _ := condition.(map[string]any)
	return fields["name"] == exemptionName
}

func (h Hook) conditions() []any {
	conditions, _ := h.fields["matchConditions"].([]any)
	return conditions
}

func (h Hook) exempts() bool { return slices.ContainsFunc(h.conditions(), isExemption) }

// ConcernsPods says whether the hook sees any of the requests by which a Deployment becomes a running pod.
func (h Hook) ConcernsPods() bool {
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

func listHooks(ctx context.Context, inner *cluster.Connection) ([]Hook, error) {
	kinds := []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"}
	found, err := kube.InParallel(ctx, kinds, func(ctx context.Context, name string) ([]Hook, error) {
		version, err := inner.FirstServed(ctx, schema.GroupKind{Group: admissionGroup, Kind: name}, "v1", "v1beta1")
		if errors.Is(err, kube.ErrNotServed) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		objects, err := inner.List(ctx, kube.KindOf(admissionGroup+"/"+version, name).Key("", ""), "")
		var hooks []Hook
		for i := range objects {
			if !slices.Contains([]string{render.ProtectionPolicy, render.LimitPolicy, render.ServicePolicy, render.ServiceTypePolicy, render.UnpublishedPolicy}, objects[i].GetName()) {
				hooks = append(hooks, hooksOf(&objects[i])...)
			}
		}
		return hooks, err
	})
	return slices.Concat(found...), err
}

// Exempt exempts the agent from the chosen hooks, and says whether any was in force.
func Exempt(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, chosen func(Hook) bool) (bool, error) {
	hooks, err := listHooks(ctx, inner)
	hooks = slices.DeleteFunc(hooks, func(h Hook) bool { return h.exempts() || !chosen(h) })
	if err != nil || len(hooks) == 0 {
		return false, err
	}
	if err := w.Store.Update(ctx, func(record *record.Record) { record.Exemptions = true }); err != nil {
		return false, err
	}
	// kube-system has the cluster's DNS and the kubeconfig's account. Requests that come
	// from no service account are those of vcluster's syncer, the nodes and the provisioner.
	exemption := map[string]any{"name": exemptionName, "expression": fmt.Sprintf(
		`request.userInfo.username.startsWith('system:serviceaccount:') && !(has(request.namespace) && request.namespace in ['%s', 'kube-system'])`,
		strings.Join(w.AgentNamespaces(), "', '"))}
	for _, h := range hooks {
		if err := setExemption(ctx, w, inner, h, exemption); err != nil {
			return false, err
		}
		noteExemption(w, h)
	}
	return true, nil
}

// setExemption gives a hook the match condition, or removes it if none is given.
func setExemption(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, h Hook, exemption ...any) error {
	return w.Write.Each(ctx, inner.Client, []kube.Key{kube.KeyOf(h.Object)}, func(_ int, live *kube.Object) error {
		if live == nil {
			return nil
		}
		for _, current := range hooksOf(live) {
			if current.name == h.name {
				current.fields["matchConditions"] = append(slices.DeleteFunc(current.conditions(), isExemption), exemption...)
			}
		}
		_, err := inner.Update(ctx, w.Write.Stamped(live, live))
		return err
	})
}

func noteExemption(w *cluster.Workspace, h Hook) {
	w.Report.Note(kube.KeyOf(h.Object).String(),
		fmt.Sprintf("%q was in the agent's way, so it no longer applies to the provisioner or in the namespaces %s and kube-system", h.name, strings.Join(w.AgentNamespaces(), ", ")),
		"Once it is mended, remove its match condition "+exemptionName+".")
}

// ReviewExemptions names the exemptions that earlier builds made. The template's
// own hooks lose theirs, since its author wants them to apply if they can.
func ReviewExemptions(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection) error {
	if !w.Store.Record.Exemptions {
		return nil
	}
	hooks, err := listHooks(ctx, inner)
	if err != nil {
		return err
	}
	remain := false
	for _, h := range hooks {
		switch {
		case !h.exempts():
		case w.Build.Owns(h.Object):
			if err := setExemption(ctx, w, inner, h); err != nil {
				return err
			}
		default:
			remain = true
			noteExemption(w, h)
		}
	}
	return w.Store.Update(ctx, func(record *record.Record) { record.Exemptions = remain })
}
