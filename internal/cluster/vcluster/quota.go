package vcluster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// maxLoans bounds how often the quota is raised, since a waiting pod of the owner's may be quicker to take the room.
const maxLoans = 3

// quotaLoan implements [cluster.Quota]. At a wake all of a vcluster's pods race for its quota on the
// host, and the agent can lose to the owner's. The quota is then raised until the agent is in.
// No pod of the owner's is ended, and no new one fits until the owner has made room.
type quotaLoan struct {
	*starter
	// count is how often this start has raised the quota, and last is when.
	count int
	last  time.Time
	// looked is when the counts were last read.
	looked time.Time
}

// Raise raises the quota by what the agents need, if the owner's work is what fills it.
func (q *quotaLoan) Raise(ctx context.Context, inner *cluster.Connection) ([]kube.Key, bool, error) {
	if !q.mayLend() {
		return nil, false, nil
	}
	onHost, err := kube.List[corev1.Pod](ctx, q.Client, kube.Pods.Key(q.Build.Namespace, ""), spec.LabelSynced)
	if err != nil {
		return nil, false, err
	}
	held := claims.OnHost(q.host.Claims.All())
	missing := slices.DeleteFunc(slices.Clone(q.Spec.Volumes), func(v spec.Volume) bool { return held.Find(q.Build.Resolve(v.Namespace), v.Name) != nil })
	ownersPods := slices.ContainsFunc(onHost, func(pod *corev1.Pod) bool {
		return pod.Labels[spec.LabelPod] == "" && pod.Labels[dnsLabel] != dnsLabelValue
	})
	ownersClaims := len(held.Where(claims.Claim.IsWorkload)) > len(q.Spec.Volumes)-len(missing)
	if !ownersPods && (len(missing) == 0 || !ownersClaims) {
		return nil, false, nil
	}
	if lent, err := q.lend(ctx, "pods and claims", missing); !lent || err != nil {
		return nil, false, err
	}
	waiting, err := kube.ListKeys(ctx, inner.Client, kube.Pods.Key(dnsNamespace, ""), dnsLabel+"="+dnsLabelValue)
	if err != nil {
		return nil, false, err
	}
	for _, volume := range missing {
		waiting = append(waiting, kube.Claims.Key(q.Build.Resolve(volume.Namespace), volume.Name))
	}
	return waiting, true, nil
}

// RaiseCounts raises the quota if the agents or DNS wait for a Secret or ConfigMap that it keeps from the host.
// vcluster copies those that pods name, and at a wake the owner's can take the reserve before the agents' come.
func (q *quotaLoan) RaiseCounts(ctx context.Context, inner *cluster.Connection) (waiting []kube.Key, raised bool, _ error) {
	if !q.mayLend() || time.Since(q.looked) < time.Second {
		return nil, false, nil
	}
	q.looked = time.Now()
	quota, err := kube.Get[corev1.ResourceQuota](ctx, q.Client, kube.Quotas.Key(q.Build.Namespace, spec.ClusterName))
	if err != nil || quota == nil || !slices.ContainsFunc([]corev1.ResourceName{corev1.ResourceSecrets, corev1.ResourceConfigMaps}, func(name corev1.ResourceName) bool {
		hard, counted := quota.Status.Hard[name]
		return counted && hard.Cmp(quota.Status.Used[name]) <= 0
	}) {
		return nil, false, err
	}
	onHost, err := neededBy(ctx, q.Client, q.Build.Namespace)
	if err != nil {
		return nil, false, err
	}
	if copies, err := kube.GetAll(ctx, q.Client, onHost); err != nil || !slices.Contains(copies, nil) {
		return nil, false, err
	}
	if raised, err = q.lend(ctx, "Secrets and ConfigMaps", nil); !raised || err != nil {
		return nil, false, err
	}
	waiting, err = neededBy(ctx, inner.Client, "")
	return waiting, true, err
}

// neededBy returns the Secrets and ConfigMaps without which the pending pods of the agents and of DNS cannot start.
func neededBy(ctx context.Context, client *kube.Client, namespace string) (keys []kube.Key, _ error) {
	for _, selector := range []string{spec.LabelPod, dnsLabel + "=" + dnsLabelValue} {
		pods, err := kube.List[corev1.Pod](ctx, client, kube.Pods.Key(namespace, ""), selector)
		if err != nil {
			return nil, err
		}
		for _, pod := range pods {
			for _, ref := range workload.References(&pod.Spec) {
				kind := kube.KindOf("v1", ref.Kind)
				if pod.Status.Phase == corev1.PodPending && !ref.Optional && (kind == kube.Secrets || kind == kube.ConfigMaps) {
					keys = append(keys, kind.Key(pod.Namespace, ref.Name))
				}
			}
		}
	}
	return keys, nil
}

func (q *quotaLoan) mayLend() bool { return q.count < maxLoans && time.Since(q.last) >= await.Short }

// lend raises the quota once more, with room for some volumes, and says whether there is a quota.
func (q *quotaLoan) lend(ctx context.Context, filledBy string, volumes []spec.Volume) (bool, error) {
	raised := q.Render.RaisedQuota(q.count+1, volumes)
	if raised == nil {
		return false, nil
	}
	q.count, q.last = q.count+1, time.Now()
	q.Report.Note(kube.KeyOf(raised).String(), "the cluster's "+filledBy+" fill it, so the agent was let in above it", "Nothing new can start until you delete some of them.")
	if err := q.ApplyToHost(ctx, raised); err != nil {
		return false, err
	}
	return true, q.awaitQuota(ctx, kube.KeyOf(raised))
}

// awaitQuota waits until a quota's new limits are in its status, which is what admission reads.
func (q *quotaLoan) awaitQuota(ctx context.Context, key kube.Key) error {
	for began, backoff := time.Now(), kube.Backoff(); time.Since(began) < await.Short; {
		quota, err := kube.Get[corev1.ResourceQuota](ctx, q.Client, key)
		if err != nil || quota == nil || equality.Semantic.DeepEqual(quota.Spec.Hard, quota.Status.Hard) {
			return err
		}
		if err := kube.Pause(ctx, backoff()); err != nil {
			return err
		}
	}
	return nil
}

// Restore ends a loan. After a crash, the next start does.
func (q *quotaLoan) Restore(ctx context.Context) error {
	if q.count == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), await.Short)
	defer cancel()
	return q.ApplyToHost(ctx, q.Render.RaisedQuota(0, nil))
}
