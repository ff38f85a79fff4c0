package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

var errFieldsDropped = errors.New("its definition in this cluster lacks fields that the snapshot has")

// isUnchanged says that a restore of an object would write nothing new, apart from its owners.
func isUnchanged(stored, live *kube.Object) bool {
	content := func(object *kube.Object) fields {
		object = portable(object)
		object.SetUID("")
		object.SetManagedFields(nil)
		object.SetOwnerReferences(nil)
		return object.Object
	}
	return live.GetDeletionTimestamp() == nil && reflect.DeepEqual(content(stored), content(live))
}

// checkFields fails if the API server has dropped fields of a custom object, which it does in silence.
func checkFields(sent, live *kube.Object) error {
	if !isCustom(kindOf(sent)) {
		return nil
	}
	content := maps.Clone(sent.Object)
	delete(content, "metadata")
	delete(content, "status")
	if dropped := droppedFields("", content, live.Object); len(dropped) > 0 {
		return &kube.Error{Key: kube.KeyOf(sent), Err: fmt.Errorf("%w: %s", errFieldsDropped, some(dropped))}
	}
	return nil
}

// droppedFields returns the paths of the values that got lacks. A webhook may change a value, or drop an empty one.
func droppedFields(path string, want, got any) (dropped []string) {
	switch want := want.(type) {
	case fields:
		has, _ := got.(fields)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			dropped = append(dropped, droppedFields(path+"."+name, want[name], has[name])...)
		}
	case []any:
		has, _ := got.([]any)
		if got == nil && len(want) > 0 {
			return []string{path}
		}
		for i := 0; len(has) == len(want) && i < len(want); i++ {
			dropped = append(dropped, droppedFields(fmt.Sprintf("%s[%d]", path, i), want[i], has[i])...)
		}
	default:
		if got == nil && want != nil && !reflect.ValueOf(want).IsZero() {
			return []string{path}
		}
	}
	return dropped
}

func isTokenSecret(object *kube.Object) bool {
	return is(object, kube.Secrets) && text(object, "type") == string(corev1.SecretTypeServiceAccountToken)
}

// checkPresent reads the objects that were written once more, since a controller may delete what the API server has accepted.
func (c Cluster) checkPresent(ctx context.Context, written []*kube.Object) (failures []error, _ error) {
	failures, err := kube.InParallel(ctx, written, func(ctx context.Context, object *kube.Object) (failure, _ error) {
		key := kube.KeyOf(object)
		if isTokenSecret(object) {
			account := kube.ServiceAccounts.Key(key.Namespace, object.GetAnnotations()[corev1.ServiceAccountNameKey])
			if live, err := c.Client.Get(ctx, account); err != nil || live == nil {
				return fmt.Errorf("%s: Kubernetes deletes it, since there is no %s", key, account), err
			}
		}
		// A Job may have ended by now, and an operator does with its own objects as it sees fit.
		if is(object, kube.Jobs) || metav1.GetControllerOfNoCopy(object) != nil {
			return nil, nil
		}
		if live, err := c.Client.Get(ctx, key); err != nil || live == nil || live.GetDeletionTimestamp() != nil {
			return fmt.Errorf("%s: something in the cluster deleted it right after it was restored", key), err
		}
		return nil, nil
	})
	return slices.DeleteFunc(failures, func(failure error) bool { return failure == nil }), err
}
