package converge

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// Every write reads its object, then checks the fence, and then succeeds only
// if the object is still as read. A newer build stamps whatever it writes with
// its id, so a build that slept between those steps cannot undo its work.

// parallelReads bounds one build's concurrent requests.
const parallelReads = 8

// noSuchVersion makes a server-side apply create only: no existing object has
// this resource version, and a new one ignores it.
const noSuchVersion = "1"

// writeFunc changes one object. live is nil if there is none.
type writeFunc func(i int, live *kube.Object) error

// untilSettled repeats an attempt while others change its object.
func untilSettled(ctx context.Context, attempt func() error) error {
	for backoff := kube.Eager(); ; {
		if err := attempt(); !isRace(err) || kube.Pause(ctx, backoff()) != nil {
			return err
		}
	}
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func inParallel[Q, A any](ctx context.Context, questions []Q, ask func(context.Context, Q) (A, error)) ([]A, error) {
	answers := make([]A, len(questions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, question := range questions {
		group.Go(func() (err error) {
			answers[i], err = ask(ctx, question)
			return err
		})
	}
	return answers, group.Wait()
}

func readAll(ctx context.Context, client *kube.Client, keys []kube.Key) ([]*kube.Object, error) {
	return inParallel(ctx, keys, client.Get)
}

func keysOf(objects []*kube.Object) []kube.Key {
	keys := make([]kube.Key, len(objects))
	for i, object := range objects {
		keys[i] = kube.KeyOf(object)
	}
	return keys
}

// fenced calls write for each key in order.
func (w *Workspace) fenced(ctx context.Context, client *kube.Client, keys []kube.Key, write writeFunc) error {
	done := 0
	return untilSettled(ctx, func() error {
		if done == len(keys) {
			return nil
		}
		live, err := readAll(ctx, client, keys[done:])
		if err != nil {
			return err
		}
		if _, err := w.fence(ctx); err != nil {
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

// stamped returns a copy of an object that names this build and may only
// overwrite live.
func (w *Workspace) stamped(object, live *kube.Object) *kube.Object {
	object = object.DeepCopy()
	if object.Object == nil {
		object.Object = map[string]any{}
	}
	// Set by itself, since a patch's annotations may hold a null.
	if unstructured.SetNestedField(object.Object, w.build.ID, "metadata", "annotations", workspace.AnnotationBuild) != nil {
		object.SetAnnotations(map[string]string{workspace.AnnotationBuild: w.build.ID}) // They were null.
	}
	if live != nil {
		object.SetResourceVersion(live.GetResourceVersion())
	}
	return object
}

// apply applies objects server-side. check may refuse one that exists.
func (w *Workspace) apply(ctx context.Context, client *kube.Client, objects []*kube.Object, check func(kube.Key, metav1.Object) error) error {
	keys := keysOf(objects)
	return w.fenced(ctx, client, keys, func(i int, live *kube.Object) error {
		object := w.stamped(objects[i], live)
		if live == nil {
			object.SetResourceVersion(noSuchVersion)
		} else if check != nil {
			if err := check(keys[i], live); err != nil {
				return err
			}
		}
		_, err := client.Apply(ctx, object)
		return err
	})
}

// applyToHost refuses to adopt what the workspace does not own.
func (w *Workspace) applyToHost(ctx context.Context, objects ...*kube.Object) error {
	return w.apply(ctx, w.client, objects, w.checkOwn)
}

// put creates an object, or replaces it if it has a resource version.
func put(ctx context.Context, client *kube.Client, object *kube.Object) (*kube.Object, error) {
	if object.GetResourceVersion() == "" {
		return client.Create(ctx, kube.KeyOf(object), object, metav1.CreateOptions{})
	}
	return client.Update(ctx, object)
}

// replace overwrites objects whole, as a ClusterResourceSet does, and so undoes
// whatever the cluster's owner did to them. They must hold no data.
func (w *Workspace) replace(ctx context.Context, client *kube.Client, objects ...*kube.Object) error {
	return w.fenced(ctx, client, keysOf(objects), func(i int, live *kube.Object) error {
		fresh := w.stamped(objects[i], nil)
		if live == nil || live.GetDeletionTimestamp() == nil {
			_, err := put(ctx, client, w.stamped(objects[i], live))
			if live == nil || !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err) || refusingHook(err.Error()) != "" {
				return err
			}
			// Either the object is at fault, or a field that cannot change differs.
			_, err = client.Create(ctx, kube.KeyOf(fresh), fresh, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
		}
		if err := deleteNow(ctx, client, live); err != nil {
			return err
		}
		_, err := put(ctx, client, fresh)
		return err
	})
}

// patch merges fields into those of the objects that exist.
func (w *Workspace) patch(ctx context.Context, client *kube.Client, fields map[string]any, keys ...kube.Key) error {
	return w.fenced(ctx, client, keys, func(i int, live *kube.Object) error {
		if live == nil {
			return nil
		}
		_, err := client.Patch(ctx, keys[i], w.stamped(&kube.Object{Object: fields}, live), metav1.PatchOptions{})
		return ignoreNotFound(err)
	})
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (w *Workspace) scale(ctx context.Context, client *kube.Client, replicas int64, keys ...kube.Key) error {
	return w.patch(ctx, client, map[string]any{"spec": map[string]any{"replicas": replicas}}, keys...)
}

// remove begins the deletion of those objects that exist and that are doomed.
func (w *Workspace) remove(ctx context.Context, client *kube.Client, doomed func(metav1.Object) bool, keys ...kube.Key) error {
	return w.fenced(ctx, client, keys, func(_ int, live *kube.Object) error {
		if live == nil || live.GetDeletionTimestamp() != nil || !doomed(live) {
			return nil
		}
		return deleteExactly(ctx, client, live)
	})
}

func always(metav1.Object) bool { return true }

func deleteExactly(ctx context.Context, client *kube.Client, live *kube.Object) error {
	return client.Delete(ctx, kube.KeyOf(live), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{ResourceVersion: new(live.GetResourceVersion())},
	})
}

// dropFinalizers removes an object's finalizers, and brings its resource version up to date.
func dropFinalizers(ctx context.Context, client *kube.Client, live *kube.Object) error {
	if len(live.GetFinalizers()) == 0 {
		return nil
	}
	patch := &kube.Object{Object: map[string]any{"metadata": map[string]any{"finalizers": nil, "resourceVersion": live.GetResourceVersion()}}}
	patched, err := client.Patch(ctx, kube.KeyOf(live), patch, metav1.PatchOptions{})
	if err == nil {
		live.SetResourceVersion(patched.GetResourceVersion())
	}
	return ignoreNotFound(err)
}

// deleteNow deletes an object whatever finalizers it has.
func deleteNow(ctx context.Context, client *kube.Client, live *kube.Object) error {
	if err := dropFinalizers(ctx, client, live); err != nil {
		return err
	}
	return deleteExactly(ctx, client, live)
}

// find returns the keys of the objects of a kind that match a label selector.
func find(ctx context.Context, client *kube.Client, key kube.Key, selector string) ([]kube.Key, error) {
	objects, err := client.List(ctx, key, selector)
	keys := make([]kube.Key, len(objects))
	for i := range objects {
		keys[i] = kube.KeyOf(&objects[i])
	}
	return keys, err
}
