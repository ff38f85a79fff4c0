package vcluster

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// Where a vcluster runs its DNS, without which the agent cannot find Coder.
const (
	dnsNamespace  = "kube-system"
	dnsLabel      = "k8s-app"
	dnsLabelValue = "vcluster-kube-dns"
)

const dnsImageAdvice = "Check registry_mirror and image_pull_secret in the template. `provisionerd images` lists what a template pulls."

// awaitDNS waits until the cluster's DNS runs. It nearly always does by the time that the agents do. Once the
// owner has had access, DNS in trouble is only noted, since the kubeconfig may be their one way to mend it.
func (s *starter) awaitDNS(ctx context.Context) error {
	if !s.Spec.Cluster.VCluster.Values.DeploysDNS() {
		return nil
	}
	key, selector := kube.Deployments.Key(dnsNamespace, "coredns"), dnsLabel+"="+dnsLabelValue
	runs := func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	}
	if pods, err := kube.List[corev1.Pod](ctx, s.inner.Client, kube.Pods.Key(dnsNamespace, ""), selector); err != nil || slices.ContainsFunc(pods, runs) {
		return err
	}
	waiting := ctx
	if s.OwnerHasAccess() {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, await.Long)
		defer cancel()
	}
	deployments := kube.Watch[appsv1.Deployment](s.Watcher, s.inner.Client, key, "")
	pods := kube.Watch[corev1.Pod](s.Watcher, s.inner.Client, kube.Pods.Key(dnsNamespace, ""), selector)
	events := kube.Watch[corev1.Event](s.Watcher, s.inner.Client, kube.Events.Key(dnsNamespace, ""), "")
	err := await.Until(waiting, s.Report, s.Watcher, "the cluster's DNS, without which the agent cannot find Coder", func() (await.Progress, error) {
		deployment := deployments.Get(key.Name)
		if deployment == nil || slices.ContainsFunc(pods.All(), runs) {
			return await.Progress{Done: true}, nil
		}
		troubles := await.DeploymentTroubles(deployment)
		for _, pod := range pods.All() {
			troubles = append(troubles, await.PodTroubles(pod, events.All(), dnsImageAdvice)...)
		}
		return await.Progress{Troubles: troubles}, nil
	})
	if err == nil || !s.OwnerHasAccess() || ctx.Err() != nil || report.CauseOf(err) == report.Superseded {
		return err
	}
	s.Report.Note("The cluster's DNS does not run, so the agent may not connect", err.Error(), "")
	return nil
}
