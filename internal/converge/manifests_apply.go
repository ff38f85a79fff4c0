package converge

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// definitionLag is how long an API server may take to serve a new CRD.
const definitionLag = 30 * time.Second

const definitionKind = "CustomResourceDefinition"

var errBeingDeleted = errors.New("being deleted")

// applyAll applies objects, Namespaces and CRDs first, and returns those that failed.
// One failure holds up no other object, which may be the very one that it waits for.
func (m *manifestRun) applyAll(ctx context.Context, objects []*kube.Object) []failedObject {
	quick, pending := kube.WithoutServerRetries(ctx), objects
	for began, backoff, told := time.Now(), kube.Backoff(), false; ; {
		var first, rest []*kube.Object
		for _, object := range pending {
			if kind := object.GetKind(); kind == definitionKind || kind == namespaces.name {
				first = append(first, object)
			} else {
				rest = append(rest, object)
			}
		}
		failed := m.applyGroup(quick, first)
		failed = append(failed, m.applyGroup(quick, rest)...)
		hopeful := func(f failedObject) bool { return time.Since(began) < patienceFor(f, objects) }
		hopeless := slices.IndexFunc(failed, func(f failedObject) bool { return !hopeful(f) && (!m.lenient || !isRefusal(f.err)) })
		if hopeless >= 0 {
			// It is the one to report.
			failed[0], failed[hopeless] = failed[hopeless], failed[0]
		}
		awaited := slices.IndexFunc(failed, hopeful)
		if hopeless >= 0 || awaited < 0 || kube.Pause(ctx, backoff()) != nil {
			return failed
		}
		if !told && time.Since(began) > quiet {
			told = true
			m.report.Infof("Waiting to apply %v", failed[awaited].err)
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
	case errors.Is(f.err, kube.ErrNotServed) && workspace.Defines(all, f.key.GroupVersionKind):
		return definitionLag
	case errors.Is(f.err, errBeingDeleted) || apierrors.HasStatusCause(f.err, corev1.NamespaceTerminatingCause):
		return awhile
	case missingServer.MatchString(f.err.Error()):
		// The Service may be among the objects that were just applied.
		return quiet
	case isStatus(f.err) && kube.Transient(f.err):
		return webhookPatience
	}
	return 0
}

func (m *manifestRun) applyGroup(ctx context.Context, objects []*kube.Object) []failedObject {
	var failed []failedObject
	var scoped []*kube.Object
	for i, object := range objects {
		switch err := m.scope(ctx, object); {
		case err == nil:
			scoped = append(scoped, object)
		case isRefusal(err):
			failed = append(failed, failure(err, object)...)
		default:
			return slices.Concat(failed, failure(err, scoped...), failure(err, objects[i:]...))
		}
	}
	return append(failed, m.applyOrSplit(ctx, scoped)...)
}

func failure(err error, objects ...*kube.Object) []failedObject {
	var failed []failedObject
	for _, object := range objects {
		failed = append(failed, failedObject{kube.KeyOf(object), object, err})
	}
	return failed
}

// applyOrSplit applies objects together, which takes the fewest requests, and halves them to find those that fail.
func (m *manifestRun) applyOrSplit(ctx context.Context, objects []*kube.Object) []failedObject {
	err := m.applyInventoried(ctx, objects)
	if len(objects) > 1 && isRefusal(err) {
		half := len(objects) / 2
		failed := m.applyOrSplit(ctx, objects[:half])
		return append(failed, m.applyOrSplit(ctx, objects[half:])...)
	}
	if apierrors.IsInvalid(err) && refusingHook(err.Error()) == "" {
		err = m.recreate(ctx, objects[0], err)
	}
	if err != nil {
		return failure(err, objects...)
	}
	return nil
}

// recreate replaces an object whose update was invalid, if that is for a field that cannot change.
func (m *manifestRun) recreate(ctx context.Context, object *kube.Object, invalid error) error {
	key := kube.KeyOf(object)
	if live, err := m.to.Get(ctx, key); err != nil || live == nil || !m.owns(live) || !replaceable(live) {
		return invalid
	}
	// An API server validates a new object before it finds that the name is taken.
	if _, err := m.to.Create(ctx, key, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsAlreadyExists(err) {
		if apierrors.IsInvalid(err) {
			return err
		}
		return invalid
	}
	m.report.Infof("Replacing %s, since a field that cannot be updated has changed", key)
	if err := m.deleteKeepingClaims(ctx, key); err != nil {
		return err
	}
	return m.applyInventoried(ctx, []*kube.Object{object})
}

// scope takes the namespace from an object that has no use for one.
func (m *manifestRun) scope(ctx context.Context, object *kube.Object) error {
	kind := object.GroupVersionKind()
	switch resource, err := m.to.Discover(ctx, kind); {
	case err != nil || resource.Namespaced:
		return err
	case m.target == workspace.TargetHost || m.build.Kind.Confined():
		return &report.Failure{
			Cause: report.Template, Object: kind.Kind + " " + object.GetName(),
			Reason: "this kind has no namespace, and this manifest cannot leave the workspace's own",
			Remedy: "Remove it from the template.",
		}
	}
	object.SetNamespace("")
	return nil
}

// applyInventoried records objects before it applies them, so that no crash
// leaves one that pruning does not know.
func (m *manifestRun) applyInventoried(ctx context.Context, objects []*kube.Object) error {
	if len(objects) == 0 {
		return nil
	}
	var added []*kube.Object
	for _, object := range objects {
		if !m.record.Lists(workspace.RefTo(m.target, object)) {
			added = append(added, object)
		}
	}
	live, err := readAll(ctx, m.to, keysOf(added))
	if err != nil {
		return err
	}
	for _, object := range live {
		if object != nil && (m.target == workspace.TargetHost || !isShared(object)) {
			if err := m.checkOwn(kube.KeyOf(object), object); err != nil {
				return err
			}
		}
	}
	if err := m.remember(ctx, func(record *workspace.Record) {
		for _, object := range objects {
			record.List(workspace.RefTo(m.target, object))
		}
	}); err != nil {
		return err
	}
	return m.apply(ctx, m.to, objects, func(key kube.Key, live metav1.Object) error {
		switch {
		case live.GetDeletionTimestamp() != nil:
			return &report.Failure{Cause: report.Blocked, Object: key.String(), Reason: "it is being deleted", Remedy: "Remove what holds it, such as a finalizer.", Err: errBeingDeleted}
		case m.target == workspace.TargetHost:
			return m.checkOwn(key, live)
		}
		// An owner who took the label off a listed object has not made it theirs.
		return nil
	})
}
