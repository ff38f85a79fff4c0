package apply

import (
	"context"
	"errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Unpruned says why a start keeps something that it would otherwise delete.
const Unpruned = "it has left the template, and stays until a start has applied all of the template"

// Predict returns what [Inventory.Sync] would prune and keep, and writes nothing. If the inventory
// has a client, it also makes the checks that Sync makes before it writes an object.
func (v *Inventory) Predict(ctx context.Context, objects []*kube.Object, spared []spec.Ref) ([]report.Change, error) {
	if v.To != nil {
		if err := v.tolerate(ctx, v.check(ctx, objects), "applied"); err != nil {
			return nil, err
		}
	}
	spared = append(spared, PossibleRefs(v.Target, objects)...)
	var changes []report.Change
	for _, ref := range v.Leaving(spared) {
		change := report.Change{Action: report.Prune, Object: KeyOfRef(ref).String()}
		if HoldsData(ref.Kind) {
			change.Action, change.Reason = report.Keep, "it has left the template, and may hold data"
		} else if len(v.Skipped) > 0 {
			change.Action, change.Reason = report.Keep, Unpruned
		}
		if v.Target == spec.TargetHost {
			change.Object += " on the host"
		}
		changes = append(changes, change)
	}
	return changes, nil
}

func (v *Inventory) check(ctx context.Context, objects []*kube.Object) (failed []failedObject) {
	for _, object := range objects {
		err := v.scope(ctx, object)
		if err == nil && !v.Vacant {
			err = v.checkAdded(ctx, object)
		}
		if err == nil || errors.Is(err, kube.ErrNotServed) && defines(objects, object.GroupVersionKind()) {
			continue
		}
		if failed = append(failed, failures(err, object)...); !isRefusal(err) {
			break
		}
	}
	return failed
}
