package lifecycle

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// This file sees through the deletion of the agents' namespace or of a volume. An
// owner who began one and left it stuck could not get in to finish it.

// awaitWithin is [await.Gone], but gives up after [await.Long] and reports the deletion as stuck.
func awaitWithin[T any](ctx context.Context, s *starter, key kube.Key, blockers func(*T) []await.Trouble) (stuck bool, err error) {
	patient, cancel := context.WithTimeout(ctx, await.Long)
	defer cancel()
	err = await.Gone(patient, s.Report, s.inner.Client, key, blockers)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return true, nil
	}
	return false, err
}

func (s *starter) awaitNamespaceGone(ctx context.Context, key kube.Key) error {
	if s.OwnerHasAccess() {
		if stuck, err := awaitWithin(ctx, s, key, await.NamespaceTroubles); !stuck {
			return err
		}
		s.Report.Note(key.String(), "its deletion was stuck, so its finalizers were removed and it was made anew", "What was left in it is still there.")
		if err := s.Write.Each(ctx, s.inner.Client, []kube.Key{key}, func(_ int, live *kube.Object) error {
			if live == nil || live.GetDeletionTimestamp() == nil {
				return nil
			}
			live.SetFinalizers(nil)
			unstructured.RemoveNestedField(live.Object, "spec", "finalizers")
			_, err := s.inner.Update(ctx, live, "finalize")
			return kube.IgnoreNotFound(err)
		}); err != nil {
			return err
		}
	}
	return await.Gone(ctx, s.Report, s.inner.Client, key, await.NamespaceTroubles)
}

func (s *starter) awaitClaimGone(ctx context.Context, key kube.Key) error {
	// A pod that uses the claim would block its deletion for ever.
	s.scaledDown = true
	if err := s.stopAgents(ctx, s.inner); err != nil {
		return err
	}
	blockers := func(claim *corev1.PersistentVolumeClaim) []await.Trouble {
		return await.FinalizerTroubles(key.Kind, claim, "Delete the pods that use it.")
	}
	if s.Store.Record.Started().Completed {
		if stuck, err := awaitWithin(ctx, s, key, blockers); !stuck {
			return err
		}
		if err := s.releaseClaim(ctx, key); err != nil {
			return err
		}
	}
	return await.Gone(ctx, s.Report, s.inner.Client, key, blockers)
}

// releaseClaim removes the pods and finalizers that block a claim's deletion.
func (s *starter) releaseClaim(ctx context.Context, key kube.Key) error {
	all, err := kube.List[corev1.Pod](ctx, s.inner.Client, kube.Pods.Key(key.Namespace, ""), "")
	if err != nil {
		return err
	}
	users := slices.DeleteFunc(all, func(pod *corev1.Pod) bool { return !workload.Mounts(&pod.Spec, key.Name) })
	for _, pod := range users {
		if pod.Labels[spec.LabelPod] == "" {
			s.Report.Note(kube.Describe("Pod", pod), "it held the deleted volume "+key.Name+", which the agent needs, so it was deleted", "")
		}
		if err := s.Write.Each(ctx, s.inner.Client, []kube.Key{kube.Pods.Key(pod.Namespace, pod.Name)}, func(_ int, live *kube.Object) error {
			if live == nil || live.GetUID() != pod.UID {
				return nil
			}
			return apply.DropFinalizers(ctx, s.inner.Client, live)
		}); err != nil {
			return err
		}
	}
	if err := s.NewEnding(cluster.Halfway(ctx)).Delete(ctx, s.inner.Client, users); err != nil {
		return err
	}
	return s.Write.Each(ctx, s.inner.Client, []kube.Key{key}, func(_ int, live *kube.Object) error {
		if live == nil || live.GetDeletionTimestamp() == nil {
			return nil
		}
		// Kubernetes' own finalizer stays until the pods have ended.
		kept := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return name != "kubernetes.io/pvc-protection" })
		patch := s.Write.Stamped(&kube.Object{}, live)
		patch.SetFinalizers(append([]string{}, kept...))
		_, err := s.inner.Patch(ctx, key, patch, metav1.PatchOptions{})
		return kube.IgnoreNotFound(err)
	})
}
