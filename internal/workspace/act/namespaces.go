package act

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
)

// CreateNamespace makes the host namespace, and gives the provisioner its rights there. It waits for an earlier one that is being deleted.
type CreateNamespace struct{ Object *kube.Object }

func (a CreateNamespace) Do(ctx context.Context, t cluster.Target) error {
	t.Report.Infof("Creating namespace %s", t.Build.Namespace)
	key := kube.KeyOf(a.Object)
	err := kube.RetryOnConflict(ctx, func() error {
		_, taken := t.Client.Create(ctx, key, a.Object, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(taken) {
			return taken
		}
		live, err := t.Client.Get(ctx, key)
		if err != nil || live == nil {
			return cmp.Or(err, taken)
		}
		if err := t.Build.CheckOwns(key, live); err != nil || live.GetDeletionTimestamp() == nil {
			return err
		}
		return cmp.Or(await.Gone(ctx, t.Report, t.Client, key, await.NamespaceTroubles), taken)
	})
	if err != nil {
		return err
	}
	t.Created = true
	return t.Grant(ctx)
}

// ApplyNamespace applies the agents' namespace in the workspace's cluster.
type ApplyNamespace struct{ Object *kube.Object }

func (a ApplyNamespace) Do(ctx context.Context, t cluster.Target) error {
	return t.Write.Apply(ctx, t.Inner.Client, []*kube.Object{a.Object}, nil)
}

// EndNamespace sees through the deletion of a namespace that agents need. An owner who began one and left it stuck could not get in to finish it.
type EndNamespace struct{ Key kube.Key }

func (a EndNamespace) Do(ctx context.Context, t cluster.Target) error {
	key := a.Key
	if t.OwnerHasAccess() {
		if stuck, err := awaitWithin(ctx, t, key, await.NamespaceTroubles); !stuck {
			return err
		}
		t.Report.Note(key.String(), "its deletion was stuck, so its finalizers were removed and it was made anew", "What was left in it is still there.")
		if err := t.Write.Each(ctx, t.Inner.Client, []kube.Key{key}, func(_ int, live *kube.Object) error {
			if live == nil || live.GetDeletionTimestamp() == nil {
				return nil
			}
			live.SetFinalizers(nil)
			unstructured.RemoveNestedField(live.Object, "spec", "finalizers")
			_, err := t.Inner.Update(ctx, live, "finalize")
			return kube.IgnoreNotFound(err)
		}); err != nil {
			return err
		}
	}
	return await.Gone(ctx, t.Report, t.Inner.Client, key, await.NamespaceTroubles)
}

// awaitWithin is [await.Gone], but gives up after [await.Long] and reports the deletion as stuck.
func awaitWithin[T any](ctx context.Context, t cluster.Target, key kube.Key, blockers func(*T) []await.Trouble) (stuck bool, err error) {
	patient, cancel := context.WithTimeout(ctx, await.Long)
	defer cancel()
	err = await.Gone(patient, t.Report, t.Inner.Client, key, blockers)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return true, nil
	}
	return false, err
}
