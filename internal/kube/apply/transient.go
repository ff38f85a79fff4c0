package apply

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// DeleteTransient begins the deletion of the objects that go at a stop, the newest first, and returns
// their keys. The only ones among them that hold data are claims that have never been volumes.
func (v *Inventory) DeleteTransient(ctx context.Context) (deleted []kube.Key, _ error) {
	stored := v.Write.Store.Record
	var gone []spec.Ref
	var failed []error
	for _, ref := range slices.Backward(stored.Transient) {
		key := KeyOfRef(ref)
		var err error
		switch {
		case !slices.ContainsFunc(stored.Inventory, ref.Matches):
			continue
		case ref.Kind == kube.Claims.Name():
			err = v.Write.Delete(ctx, v.To, func(live metav1.Object) bool {
				return v.Write.Build.Owns(live) && live.GetLabels()[spec.LabelVolume] == ""
			}, key)
		case HoldsData(ref.Kind):
			continue
		default:
			err = v.deleteKeepingClaims(ctx, key)
		}
		if err != nil && !errors.Is(err, kube.ErrNotServed) {
			failed = append(failed, err)
			continue
		}
		gone, deleted = append(gone, ref), append(deleted, key)
	}
	return deleted, errors.Join(append(failed, v.Write.Store.Update(ctx, func(stored *record.Record) {
		stored.Inventory = slices.DeleteFunc(stored.Inventory, func(ref spec.Ref) bool { return slices.ContainsFunc(gone, ref.Matches) })
	}))...)
}
