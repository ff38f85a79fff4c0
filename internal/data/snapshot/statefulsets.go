package snapshot

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
)

// A StatefulSet with the policy whenScaled: Delete deletes the claims of each pod that it has beyond
// its replicas. So a resume or a restore sets that policy only once there is no such pod.

func deletesClaimsWhenScaled(object *kube.Object) bool {
	return is(object, kube.StatefulSets) && claimsRetained.of(object) == string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
}

// ordinals returns the range of the numbers of the pods that a StatefulSet is to have.
func ordinals(set *appsv1.StatefulSet) (first, end int) {
	first = int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	return first, first + int(ptr.Deref(set.Spec.Replicas, 1))
}

// hasSurplus says that a StatefulSet has pods beyond its replicas, or that its controller still counts some.
func hasSurplus(set *appsv1.StatefulSet, pods []*corev1.Pod) bool {
	first, end := ordinals(set)
	return int(set.Status.Replicas) > end-first || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
		return err == nil && metav1.IsControlledBy(pod, set) && (ordinal < first || ordinal >= end)
	})
}

// deleteClaimsWhenScaled gives a StatefulSet the policy whenScaled: Delete, as soon as that deletes nothing.
func (c Cluster) deleteClaimsWhenScaled(ctx context.Context, key kube.Key) (*kube.Object, error) {
	if err := c.awaitNoSurplus(ctx, key); err != nil {
		return nil, err
	}
	policy := fields{}
	claimsRetained.set(policy, string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType))
	return c.Client.Patch(ctx, key, &kube.Object{Object: fields{"spec": policy}}, metav1.PatchOptions{})
}

func (c Cluster) awaitNoSurplus(ctx context.Context, key kube.Key) error {
	for told := false; ; told = true {
		set, err := kube.Get[appsv1.StatefulSet](ctx, c.Client, key)
		if err != nil || set == nil {
			return err
		}
		pods, err := kube.List[corev1.Pod](ctx, c.Client, kube.Pods.Key(key.Namespace, ""), metav1.FormatLabelSelector(set.Spec.Selector))
		if err != nil || !hasSurplus(set, pods) {
			return err
		}
		if !told {
			c.Report.Infof("Waiting for %s to scale down, so that it keeps its claims", key)
		}
		if err := kube.Pause(ctx, await.Tick); err != nil {
			return fmt.Errorf("%s still has pods beyond its replicas, and so keeps the policy whenScaled: Retain: %w", key, err)
		}
	}
}
