package snapshot

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// fields is a JSON merge patch of an object's spec.
type fields = map[string]any

// stop is how one workload is paused and resumed. It is stored, and later releases read it.
type stop struct {
	Ref    spec.Ref `json:"ref"`
	Pause  fields   `json:"-"`
	Resume fields   `json:"resume,omitempty"`
	// Managers had the paused fields before, and get them back.
	Managers []manager `json:"managers,omitempty"`
	// Pod is set for a pod that has no controller. It is deleted, and made again.
	Pod *kube.Object `json:"pod,omitempty"`
}

func (s stop) key() kube.Key {
	return kube.KindOf(s.Ref.APIVersion, s.Ref.Kind).Key(s.Ref.Namespace, s.Ref.Name)
}

// pausedField is a field of a workload's spec, with the value that a pause gives it.
type pausedField struct {
	path  []string
	value any
	// added says that the field is the pause's own entry in a map that is managed as a whole.
	added bool
}

var (
	noReplicas = pausedField{path: []string{"replicas"}, value: int64(0)}
	suspended  = pausedField{path: []string{"suspend"}, value: true}
	noNodes    = pausedField{path: []string{"template", "spec", "nodeSelector", "provisionerd/paused"}, value: "true", added: true}
	// claimsRetained keeps a StatefulSet from deleting its claims as it is scaled down.
	claimsRetained = pausedField{path: []string{"persistentVolumeClaimRetentionPolicy", "whenScaled"}, value: "Retain"}
)

// pauser is the manager under which the API server notes a pause.
var pauser = manager{Manager: kube.FieldManager, Operation: metav1.ManagedFieldsOperationUpdate}

const (
	cronJobs    kube.Kind = "batch/v1 CronJob"
	controllers kube.Kind = "v1 ReplicationController"
)

// pausedFields returns the fields by which a kind is paused. Only Kubernetes' own workloads have any.
func pausedFields(kind kube.Kind) []pausedField {
	switch kind {
	case kube.Deployments, kube.ReplicaSets, controllers:
		return []pausedField{noReplicas}
	case kube.StatefulSets:
		return []pausedField{noReplicas, claimsRetained}
	case kube.Jobs, cronJobs:
		return []pausedField{suspended}
	case kube.DaemonSets:
		return []pausedField{noNodes}
	}
	return nil
}

func kindOf(object *kube.Object) kube.Kind {
	return kube.KindOf(object.GetAPIVersion(), object.GetKind())
}

func (f pausedField) of(workload *kube.Object) any {
	value, _, _ := unstructured.NestedFieldNoCopy(workload.Object, append([]string{"spec"}, f.path...)...)
	return value
}

func (f pausedField) set(patch fields, value any) {
	_ = unstructured.SetNestedField(patch, value, f.path...) // A patch has only maps on the way.
}

func (f pausedField) managed() *fieldpath.Set {
	path := append([]string{"spec"}, f.path...)
	if f.added {
		path = path[:len(path)-1]
	}
	return fieldSet(path...)
}

// stopOf returns how to pause a workload. Its Pause is empty for one that is at rest already.
func stopOf(workload *kube.Object) (_ stop, ok bool) {
	found := stop{Ref: spec.RefTo("", workload), Pause: fields{}, Resume: fields{}}
	all, changed := pausedFields(kindOf(workload)), fieldpath.NewSet()
	for _, field := range all {
		// A StatefulSet with no policy retains its claims.
		if now := field.of(workload); now != field.value && (field.value != claimsRetained.value || now != nil) {
			field.set(found.Pause, field.value)
			field.set(found.Resume, now)
			changed = changed.Union(field.managed())
		}
	}
	found.Managers = managersOf(workload, changed)
	return found, len(all) > 0
}

// undo returns the patch that resumes a workload, and all the fields that the pause has set.
// A field that somebody has set since is theirs, also if it has the pause's value again, and stays as it is.
func (s stop) undo(live *kube.Object) (patch fields, paused *fieldpath.Set) {
	patch, paused = fields{}, fieldpath.NewSet()
	for _, field := range pausedFields(kindOf(live)) {
		before, changed, _ := unstructured.NestedFieldNoCopy(s.Resume, field.path...)
		if !changed {
			continue
		}
		paused = paused.Union(field.managed())
		managers := managersOf(live, field.managed())
		untouched := len(live.GetManagedFields()) == 0 || slices.EqualFunc(managers, []manager{pauser}, sameManager)
		if field.of(live) == field.value && (untouched || field.added) {
			field.set(patch, before)
		}
	}
	return patch, paused
}

// isWithin says that a stop is one that a pause of a namespace, or with "" of all, can have made.
// The owner can write the stored stops, and a start must do nothing else on their word.
func (s stop) isWithin(namespace string) bool {
	kind := kube.KindOf(s.Ref.APIVersion, s.Ref.Kind)
	switch {
	case s.Ref.Name == "" || s.Ref.Namespace == "" || namespace != "" && s.Ref.Namespace != namespace:
		return false
	case s.Pod != nil:
		return kind == kube.Pods && kube.KeyOf(s.Pod) == s.key()
	}
	return len(pausedFields(kind)) > 0
}
