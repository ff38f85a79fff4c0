package vcluster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/claims"
	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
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
}

// Raise raises the quota by what the agents need, if the owner's work is what fills it.
func (q *quotaLoan) Raise(ctx context.Context, inner *cluster.Connection) ([]kube.Key, bool, error) {
	if q.count == maxLoans || time.Since(q.last) < await.Short {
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
	raised := q.Render.RaisedQuota(q.count+1, missing)
	if raised == nil {
		return nil, false, nil
	}
	q.count, q.last = q.count+1, time.Now()
	q.Report.Note(kube.KeyOf(raised).String(), "the cluster's pods and claims fill it, so the agent was let in above it", "Nothing new can start until you delete some of them.")
	if err := q.ApplyToHost(ctx, raised); err != nil {
		return nil, false, err
	}
	if err := q.awaitQuota(ctx, kube.KeyOf(raised)); err != nil {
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
