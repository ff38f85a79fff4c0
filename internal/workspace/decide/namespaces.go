package decide

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/act"
	"github.com/coder-vcluster/provisionerd/internal/workspace/observe"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Namespaces makes the agents' namespace, and the template's other namespaces and the like where they are missing.
// The template may declare those too, and then says what they hold. confining is [cluster.Kind.InnerObjects].
func Namespaces(r render.Renderer, confining []*kube.Object, seen observe.Objects) (plan cluster.Plan) {
	own := r.InnerNamespace()
	if live := seen[kube.KeyOf(own)]; live != nil && r.Build.Kind.Is().Confined {
		plan.Refusal = r.Build.CheckOwns(kube.KeyOf(own), live)
	}
	// What a namespace holds goes with it, so nothing that was seen counts after such a deletion.
	emptied := false
	for _, object := range append([]*kube.Object{own}, r.Prerequisites()...) {
		key := kube.KeyOf(object)
		holdsAgents := key.Kind == kube.Namespaces.Name() && (object == own || slices.Contains(r.Record.Namespaces, key.Name))
		switch live := seen[key]; {
		case live == nil:
		case live.GetDeletionTimestamp() == nil:
			protect(&plan, key, live, &metav1.ObjectMeta{})
		case holdsAgents:
			emptied = true
			plan.Add(act.EndNamespace{Key: key})
		}
		if object == own {
			plan.Add(act.ApplyNamespace{Object: own})
		} else if seen[key] == nil || emptied {
			plan.Add(act.CreateIfMissing{Object: object})
		}
	}
	plan.Add(act.Apply{To: spec.TargetCluster, Objects: confining})
	return plan
}

// protect ends an owner's permission to delete an object, which lasts until the next start, and restores its labels and annotations.
func protect(plan *cluster.Plan, key kube.Key, live, wanted metav1.Object) {
	missing := func(has, wants map[string]string) map[string]any {
		entries := map[string]any{}
		for name, value := range wants {
			if found, ok := has[name]; !ok || found != value {
				entries[name] = value
			}
		}
		return entries
	}
	labels, annotations := missing(live.GetLabels(), wanted.GetLabels()), missing(live.GetAnnotations(), wanted.GetAnnotations())
	if _, allowed := live.GetAnnotations()[spec.AnnotationAllowDelete]; allowed || len(labels)+len(annotations) > 0 {
		annotations[spec.AnnotationAllowDelete] = nil
		plan.Add(act.Patch{Key: key, Fields: map[string]any{"metadata": map[string]any{"labels": labels, "annotations": annotations}}})
	}
}
