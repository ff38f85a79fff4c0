package converge

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// At a wake all of a vcluster's pods race for its quota on the host, and the
// agent can lose to the owner's. The quota is then raised until the agent is in.
// No pod of the owner's is ended, and no new one fits until they have made room.

// maxLoans bounds how often the quota is raised, since a waiting pod of the owner's may be quicker to take the room.
const maxLoans = 3

// quotaLoan is how far a start has raised the quota.
type quotaLoan struct {
	count int
	last  time.Time
}

// lendQuota raises the quota by what the agents need, if the owner's work is what fills it.
func (o *obstacles) lendQuota(ctx context.Context) (bool, error) {
	// By then the owner's waiting pods are retried only every few seconds.
	if o.build.Kind != workspace.KindVCluster || o.loan.count == maxLoans || time.Since(o.began) < quiet || time.Since(o.loan.last) < briefly {
		return false, nil
	}
	onHost, err := kube.List[corev1.Pod](ctx, o.client, pods.key(o.namespace, ""), workspace.LabelSynced)
	if err != nil {
		return false, err
	}
	held := claimsOnHost(o.hostClaims.All())
	missing := slices.DeleteFunc(slices.Clone(o.spec.Volumes), func(v workspace.Volume) bool { return held.find(o.build.InnerNamespace(), v.Name) != nil })
	ownersPods := slices.ContainsFunc(onHost, func(pod *corev1.Pod) bool {
		return pod.Labels[workspace.LabelPod] == "" && pod.Labels[dnsLabel] != dnsLabelValue
	})
	ownersClaims := len(held.where(heldClaim.isWorkload)) > len(o.spec.Volumes)-len(missing)
	if !ownersPods && (len(missing) == 0 || !ownersClaims) {
		return false, nil
	}
	raised := o.render.RaisedQuota(o.loan.count+1, missing)
	if raised == nil {
		return false, nil
	}
	o.loan = quotaLoan{o.loan.count + 1, time.Now()}
	o.unapplied(kube.KeyOf(raised).String(), "the cluster's pods and claims fill it, so the agent was let in above it", "Nothing new can start until you delete some of them.")
	if err := o.applyToHost(ctx, raised); err != nil {
		return false, err
	}
	if err := o.awaitQuota(ctx, kube.KeyOf(raised)); err != nil {
		return false, err
	}
	waiting, err := find(ctx, o.inner.Client, pods.key(dnsNamespace, ""), dnsLabel+"="+dnsLabelValue)
	if err != nil {
		return false, err
	}
	for _, volume := range missing {
		waiting = append(waiting, claims.key(o.build.InnerNamespace(), volume.Name))
	}
	for _, pod := range o.currentPods() {
		waiting = append(waiting, pods.key(pod.Namespace, pod.Name))
	}
	return true, o.insist(ctx, o.inner, 0, func(ctx context.Context) error { return o.nudge(ctx, waiting...) })
}

// awaitQuota waits until a quota's new limits are in its status, which is what admission reads.
func (s *starter) awaitQuota(ctx context.Context, key kube.Key) error {
	for began, backoff := time.Now(), kube.Backoff(); time.Since(began) < briefly; {
		quota, err := kube.Get[corev1.ResourceQuota](ctx, s.client, key)
		if err != nil || quota == nil || equality.Semantic.DeepEqual(quota.Spec.Hard, quota.Status.Hard) {
			return err
		}
		if err := kube.Pause(ctx, backoff()); err != nil {
			return err
		}
	}
	return nil
}

// restoreQuota ends a loan. After a crash, the next start does.
func (o *obstacles) restoreQuota(ctx context.Context) error {
	if o.loan.count == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefly)
	defer cancel()
	return o.applyToHost(ctx, o.render.RaisedQuota(0, nil))
}
