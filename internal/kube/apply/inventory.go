package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Inventory applies the objects of one target, and lists them in the record so that they can be pruned.
type Inventory struct {
	Write  Writer
	Report *report.Reporter
	// To is the target's API server.
	To *kube.Client
	// Author, if set, writes the objects with its own rights. What is pruned comes from the record, so To still deletes that.
	Author *kube.Client
	Target spec.Target
	// Lenient makes the start go on without the objects that fail.
	Lenient bool
	// Skipped holds those objects afterwards.
	Skipped map[kube.Key]bool
}

// failedObject is an object that could not be applied or, if object is nil, pruned.
type failedObject struct {
	key    kube.Key
	object *kube.Object
	err    error
}

// Add applies objects, and prunes nothing.
func (v *Inventory) Add(ctx context.Context, objects []*kube.Object) error {
	work, cancel := v.Budget(ctx)
	defer cancel()
	return v.tolerate(ctx, v.applyAll(work, objects), "applied")
}

// Prune takes objects off the inventory. It first deletes them, unless they may hold data.
func (v *Inventory) Prune(ctx context.Context, leaving []spec.Ref) error {
	work, cancel := v.Budget(ctx)
	defer cancel()
	if v.Lenient {
		work = kube.WithoutServerRetries(work)
	}
	gone, failed := v.prune(work, leaving)
	if err := v.tolerate(ctx, failed, "deleted"); err != nil {
		return err
	}
	return v.Write.Store.Update(ctx, func(record *record.Record) {
		record.Inventory = slices.DeleteFunc(record.Inventory, func(ref spec.Ref) bool { return gone[ref] })
	})
}

// Budget returns the context for work that a lenient start can do without. However
// slowly that fails, time must be left for the agent.
func (v *Inventory) Budget(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok && v.Lenient {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}

// tolerate fails the start for objects that failed, or notes that it goes on without them.
func (v *Inventory) tolerate(ctx context.Context, failed []failedObject, verb string) error {
	for _, f := range failed {
		outOfTime := errors.Is(f.err, context.DeadlineExceeded)
		if !v.Lenient || ctx.Err() != nil || !isRefusal(f.err) && !outOfTime {
			return f.err
		}
	}
	if v.Skipped == nil {
		v.Skipped = map[kube.Key]bool{}
	}
	for _, f := range failed {
		v.Skipped[f.key] = true
		failure, ok := errors.AsType[*report.Failure](await.Explain(f.err))
		if !ok {
			failure = &report.Failure{Reason: f.err.Error()}
		}
		remedy := "Undo what was changed in the cluster or correct the template, then restart the workspace."
		if _, invalid := errors.AsType[invalidObjectError](f.err); invalid || failure.Cause == report.Template {
			remedy = "The template is at fault, so ask its author to correct it."
		} else if failure.Cause == report.Foreign {
			remedy = cmp.Or(failure.Remedy, remedy)
		}
		v.Report.Note(f.key.String()+" was not "+verb, failure.Reason, remedy)
	}
	return nil
}

// isRefusal says that an error concerns one object, and not the connection or the build.
func isRefusal(err error) bool {
	cause := report.CauseOf(err)
	return kube.IsStatus(err) || errors.Is(err, kube.ErrNotServed) || cause == report.Foreign || cause == report.Template || cause == report.Blocked
}

// KeyOfRef returns the key by which a client finds an object of the inventory.
func KeyOfRef(ref spec.Ref) kube.Key {
	return kube.Key{GroupVersionKind: ref.GroupVersionKind(), Namespace: ref.Namespace, Name: ref.Name}
}

// PossibleRefs returns both ways in which the inventory may list each object. It lists one without a namespace only if its kind has none.
func PossibleRefs(target spec.Target, objects []*kube.Object) (refs []spec.Ref) {
	for _, object := range objects {
		ref := spec.RefTo(target, object)
		clusterWide := ref
		clusterWide.Namespace = ""
		refs = append(refs, ref, clusterWide)
	}
	return refs
}
