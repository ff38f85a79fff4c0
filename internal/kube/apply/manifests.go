package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// defines says whether one of the objects is a CRD that serves a kind.
func defines(objects []*unstructured.Unstructured, kind schema.GroupVersionKind) bool {
	return slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		name, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
		return group == kind.Group && name == kind.Kind
	})
}

// WebhookPatience is how long a webhook's server may take to start after a wake.
const WebhookPatience = 45 * time.Second

// definitionLag is how long an API server may take to serve a new CRD.
const definitionLag = 30 * time.Second

const definitionKind = "CustomResourceDefinition"

var errBeingDeleted = errors.New("being deleted")

// applyAll applies objects, Namespaces and CRDs first, and returns those that failed.
// One failure delays no other object, which may be the very one that it waits for.
func (v *Inventory) applyAll(ctx context.Context, objects []*kube.Object) []failedObject {
	quick, pending := kube.WithoutServerRetries(ctx), objects
	for began, backoff, told := time.Now(), kube.Backoff(), false; ; {
		var first, rest []*kube.Object
		for _, object := range pending {
			if kind := object.GetKind(); kind == definitionKind || kind == kube.Namespaces.Name() {
				first = append(first, object)
			} else {
				rest = append(rest, object)
			}
		}
		failed := v.applyGroup(quick, first)
		failed = append(failed, v.applyGroup(quick, rest)...)
		hopeful := func(f failedObject) bool { return time.Since(began) < patienceFor(f, objects) }
		hopeless := slices.IndexFunc(failed, func(f failedObject) bool { return !hopeful(f) && (!v.Lenient || !isRefusal(f.err)) })
		if hopeless >= 0 {
			// It is the one to report.
			failed[0], failed[hopeless] = failed[hopeless], failed[0]
		}
		awaited := slices.IndexFunc(failed, hopeful)
		if hopeless >= 0 || awaited < 0 || kube.Pause(ctx, backoff()) != nil {
			return failed
		}
		if !told && time.Since(began) > await.LogAfter {
			told = true
			v.Report.Infof("Waiting to apply %v", failed[awaited].err)
		}
		pending = nil
		for _, f := range failed {
			pending = append(pending, f.object)
		}
	}
}

// patienceFor returns how long a failure may take to pass by itself.
func patienceFor(f failedObject, all []*kube.Object) time.Duration {
	switch {
	case errors.Is(f.err, kube.ErrNotServed) && defines(all, f.key.GroupVersionKind):
		return definitionLag
	case errors.Is(f.err, errBeingDeleted) || apierrors.HasStatusCause(f.err, corev1.NamespaceTerminatingCause):
		return await.Long
	case kube.RefusalOf(f.err).Cause == kube.WebhookMissing:
		// The Service may be among the objects that were just applied.
		return await.LogAfter
	case kube.IsStatus(f.err) && kube.Transient(f.err):
		return WebhookPatience
	}
	return 0
}

func (v *Inventory) applyGroup(ctx context.Context, objects []*kube.Object) []failedObject {
	var failed []failedObject
	var scoped []*kube.Object
	for i, object := range objects {
		switch err := v.scope(ctx, object); {
		case err == nil:
			scoped = append(scoped, object)
		case isRefusal(err):
			failed = append(failed, failures(err, object)...)
		default:
			return slices.Concat(failed, failures(err, scoped...), failures(err, objects[i:]...))
		}
	}
	return append(failed, v.applyOrSplit(ctx, scoped)...)
}

func failures(err error, objects ...*kube.Object) []failedObject {
	var failed []failedObject
	for _, object := range objects {
		failed = append(failed, failedObject{kube.KeyOf(object), object, err})
	}
	return failed
}

// applyOrSplit applies objects together, which takes the fewest requests, and halves them to find those that fail.
func (v *Inventory) applyOrSplit(ctx context.Context, objects []*kube.Object) []failedObject {
	err := v.Apply(ctx, objects)
	if len(objects) > 1 && isRefusal(err) {
		half := len(objects) / 2
		failed := v.applyOrSplit(ctx, objects[:half])
		return append(failed, v.applyOrSplit(ctx, objects[half:])...)
	}
	if apierrors.IsInvalid(err) && !kube.RefusalOf(err).ByHook() {
		err = v.recreate(ctx, objects[0], err)
	} else if isMalformed(err) {
		err = invalidObjectError{err}
	}
	if err != nil {
		return failures(err, objects...)
	}
	return nil
}

// recreate replaces an object whose update was invalid, if that is for a field that cannot change.
func (v *Inventory) recreate(ctx context.Context, object *kube.Object, invalid error) error {
	key := kube.KeyOf(object)
	if err := v.Validate(ctx, object); isMalformed(err) {
		return invalidObjectError{err}
	} else if err != nil {
		return invalid
	}
	if live, err := v.To.Get(ctx, key); err != nil || live == nil || !v.Write.Build.Owns(live) || !replaceable(live) {
		return invalid
	}
	v.Report.Infof("Replacing %s, since a field that cannot be updated has changed", key)
	if err := v.deleteKeepingClaims(ctx, key); err != nil {
		return err
	}
	return v.Apply(ctx, []*kube.Object{object})
}

// Validate asks the API server in a dry run whether it would accept an object as a new one.
func (v *Inventory) Validate(ctx context.Context, object *kube.Object) error {
	// An API server validates a new object before it finds that the name is taken.
	if _, err := cmp.Or(v.Author, v.To).Create(ctx, kube.KeyOf(object), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// invalidObjectError is the refusal of an object that no cluster would accept, so that nothing the owner did is the cause.
type invalidObjectError struct{ error }

func (e invalidObjectError) Unwrap() error { return e.error }

// isMalformed says that an API server has refused a new object for its own fields.
func isMalformed(err error) bool {
	refusal := kube.RefusalOf(err)
	return refusal.Cause == kube.OutsideSchema || apierrors.IsInvalid(err) && !refusal.ByHook() && refusal.Cause != kube.Allocated
}

// scope takes the namespace from an object that has no use for one.
func (v *Inventory) scope(ctx context.Context, object *kube.Object) error {
	kind := object.GroupVersionKind()
	switch resource, err := v.To.Discover(ctx, kind); {
	case err != nil || resource.Namespaced:
		return err
	case v.Target == spec.TargetHost || v.Write.Build.Kind.Is().Confined:
		return &report.Failure{
			Cause: report.Template, Object: kind.Kind + " " + object.GetName(),
			Reason: "this kind has no namespace, and this manifest cannot leave the workspace's own",
			Remedy: "Remove it from the template.",
		}
	}
	object.SetNamespace("")
	return nil
}

// Check makes the reads by which [Inventory.Add] refuses or skips objects, and writes nothing.
func (v *Inventory) Check(ctx context.Context, objects []*kube.Object) error {
	var failed []failedObject
	for _, object := range objects {
		err := v.scope(ctx, object)
		if err == nil {
			err = v.checkAdded(ctx, object)
		}
		if err == nil || errors.Is(err, kube.ErrNotServed) && defines(objects, object.GroupVersionKind()) {
			continue
		}
		if failed = append(failed, failures(err, object)...); !isRefusal(err) {
			break
		}
	}
	return v.tolerate(ctx, failed, "applied")
}

// checkAdded refuses an object that is new to the inventory, if somebody else's has its name.
func (v *Inventory) checkAdded(ctx context.Context, objects ...*kube.Object) error {
	var added []*kube.Object
	for _, object := range objects {
		if !v.Write.Store.Record.Lists(spec.RefTo(v.Target, object)) {
			added = append(added, object)
		}
	}
	live, err := kube.GetAll(ctx, v.To, kube.KeysOf(added))
	if err != nil {
		return err
	}
	for _, object := range live {
		if object != nil && (v.Target == spec.TargetHost || !isShared(object)) {
			if err := v.Write.Build.CheckOwns(kube.KeyOf(object), object); err != nil {
				return err
			}
		}
	}
	return nil
}

// Apply records objects before it applies them, so that no crash
// leaves one that pruning does not know.
func (v *Inventory) Apply(ctx context.Context, objects []*kube.Object) error {
	if len(objects) == 0 {
		return nil
	}
	if err := v.checkAdded(ctx, objects...); err != nil {
		return err
	}
	if err := v.Write.Store.Update(ctx, func(record *record.Record) {
		for _, object := range objects {
			record.List(spec.RefTo(v.Target, object))
		}
	}); err != nil {
		return err
	}
	return v.Write.Apply(ctx, cmp.Or(v.Author, v.To), objects, func(key fmt.Stringer, live metav1.Object) error {
		switch {
		case live.GetDeletionTimestamp() != nil:
			return &report.Failure{Cause: report.Blocked, Object: key.String(), Reason: "it is being deleted", Remedy: "Remove what holds it, such as a finalizer.", Err: errBeingDeleted}
		case v.Target == spec.TargetHost:
			return v.Write.Build.CheckOwns(key, live)
		}
		// An owner who took the label off a listed object has not made it theirs.
		return nil
	})
}
