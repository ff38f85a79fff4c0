// Package apply changes objects on behalf of one build, and only while no newer build
// has taken over. It also lists what it applied, and prunes what has left the template.
package apply

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Writer makes fenced writes. Each one reads its object, then checks that the build
// is still the record's holder, and then succeeds only if the object is still as it was read.
// A newer build stamps whatever it writes with its own id, which changes the object.
// So an older build that was paused between those steps cannot undo the newer one's work.
type Writer struct {
	Store *record.Store
	Build *record.Build
}

// noSuchVersion makes a server-side apply create only: no existing object has
// this resource version, and a new one ignores it.
const noSuchVersion = "1"

// WriteFunc changes one object. live is nil if there is none.
type WriteFunc func(i int, live *kube.Object) error

// Each calls write for each key in order.
func (w Writer) Each(ctx context.Context, client *kube.Client, keys []kube.Key, write WriteFunc) error {
	done := 0
	return kube.RetryOnConflict(ctx, func() error {
		if done == len(keys) {
			return nil
		}
		live, err := kube.GetAll(ctx, client, keys[done:])
		if err != nil {
			return err
		}
		if err := w.Store.Fence(ctx); err != nil {
			return err
		}
		for _, object := range live {
			if err := write(done, object); err != nil {
				return err
			}
			done++
		}
		return nil
	})
}

// Stamped returns a copy of an object that names this build and may only
// overwrite live.
func (w Writer) Stamped(object, live *kube.Object) *kube.Object {
	object = object.DeepCopy()
	if object.Object == nil {
		object.Object = map[string]any{}
	}
	// GetAnnotations cannot read a patch's annotations if one is null, so the field is set directly.
	if unstructured.SetNestedField(object.Object, w.Build.ID, "metadata", "annotations", spec.AnnotationBuild) != nil {
		object.SetAnnotations(map[string]string{spec.AnnotationBuild: w.Build.ID}) // They were null.
	}
	if live != nil {
		object.SetResourceVersion(live.GetResourceVersion())
	}
	return object
}

// Apply applies objects server-side. check may refuse one that exists.
func (w Writer) Apply(ctx context.Context, client *kube.Client, objects []*kube.Object, check func(fmt.Stringer, metav1.Object) error) error {
	keys := kube.KeysOf(objects)
	return w.Each(ctx, client, keys, func(i int, live *kube.Object) error {
		object := w.Stamped(objects[i], live)
		if live == nil {
			object.SetResourceVersion(noSuchVersion)
		} else if check != nil {
			if err := check(keys[i], live); err != nil {
				return err
			}
		}
		_, err := client.Apply(ctx, object)
		if kube.RefusalOf(err).Cause == kube.RepeatedEntries {
			return w.writeWhole(ctx, client, objects[i], live)
		}
		return err
	})
}

// writeWhole writes an object that cannot be applied server-side, as Terraform and `kubectl create` would.
func (w Writer) writeWhole(ctx context.Context, client *kube.Client, object, live *kube.Object) (err error) {
	// The API server fills in fields of these that no update may drop.
	if kind := object.GetKind(); live != nil && (kind == kube.Jobs.Name() || kind == kube.Pods.Name()) {
		_, err = client.Patch(ctx, kube.KeyOf(object), w.Stamped(object, live), metav1.PatchOptions{})
	} else {
		_, err = kube.Put(ctx, client, w.Stamped(object, live))
	}
	return err
}

// Replace overwrites objects whole, as a ClusterResourceSet does, and so undoes
// whatever the cluster's owner did to them. They must hold no data.
func (w Writer) Replace(ctx context.Context, client *kube.Client, objects ...*kube.Object) error {
	return w.Each(ctx, client, kube.KeysOf(objects), func(i int, live *kube.Object) error {
		fresh := w.Stamped(objects[i], nil)
		if live == nil || live.GetDeletionTimestamp() == nil {
			_, err := kube.Put(ctx, client, w.Stamped(objects[i], live))
			if live == nil || !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err) || kube.RefusalOf(err).ByHook() {
				return err
			}
			// Either the object is at fault, or a field that cannot change differs.
			_, err = client.Create(ctx, kube.KeyOf(fresh), fresh, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
		}
		if err := DeleteNow(ctx, client, live); err != nil {
			return err
		}
		_, err := kube.Put(ctx, client, fresh)
		return err
	})
}

// Patch merges fields into those of the objects that exist.
func (w Writer) Patch(ctx context.Context, client *kube.Client, fields map[string]any, keys ...kube.Key) error {
	return w.Each(ctx, client, keys, func(i int, live *kube.Object) error {
		if live == nil {
			return nil
		}
		_, err := client.Patch(ctx, keys[i], w.Stamped(&kube.Object{Object: fields}, live), metav1.PatchOptions{})
		return kube.IgnoreNotFound(err)
	})
}

func (w Writer) Scale(ctx context.Context, client *kube.Client, replicas int64, keys ...kube.Key) error {
	return w.Patch(ctx, client, map[string]any{"spec": map[string]any{"replicas": replicas}}, keys...)
}

// Delete begins the deletion of those objects that exist and that chosen accepts.
func (w Writer) Delete(ctx context.Context, client *kube.Client, chosen func(metav1.Object) bool, keys ...kube.Key) error {
	return w.Each(ctx, client, keys, func(_ int, live *kube.Object) error {
		if live == nil || live.GetDeletionTimestamp() != nil || !chosen(live) {
			return nil
		}
		return deleteExactly(ctx, client, live)
	})
}

// Any chooses every object, for [Writer.Delete].
func Any(metav1.Object) bool { return true }

func deleteExactly(ctx context.Context, client *kube.Client, live *kube.Object) error {
	return client.Delete(ctx, kube.KeyOf(live), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{ResourceVersion: new(live.GetResourceVersion())},
	})
}

// DropFinalizers removes an object's finalizers, and brings its resource version up to date.
func DropFinalizers(ctx context.Context, client *kube.Client, live *kube.Object) error {
	if len(live.GetFinalizers()) == 0 {
		return nil
	}
	patch := &kube.Object{Object: map[string]any{"metadata": map[string]any{"finalizers": nil, "resourceVersion": live.GetResourceVersion()}}}
	patched, err := client.Patch(ctx, kube.KeyOf(live), patch, metav1.PatchOptions{})
	if err == nil {
		live.SetResourceVersion(patched.GetResourceVersion())
	}
	return kube.IgnoreNotFound(err)
}

// DeleteNow deletes an object whatever finalizers it has.
func DeleteNow(ctx context.Context, client *kube.Client, live *kube.Object) error {
	if err := DropFinalizers(ctx, client, live); err != nil {
		return err
	}
	return deleteExactly(ctx, client, live)
}
