package agents

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/lockout"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// RequestTimeout bounds the requests to a cluster that its owner may have broken.
const RequestTimeout = 15 * time.Second

// End revokes the kubeconfig, and ends the agents' pods. sleeps says that the cluster's other pods are to end too.
func End(ctx context.Context, t cluster.Target, ending *cluster.Ending, sleeps bool) error {
	t.Report.Infof("Stopping the agent and revoking the kubeconfig")
	quick, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	if err := lockout.Write(quick, t.Workspace, t.Inner, 0, func(ctx context.Context) error {
		return errors.Join(limitGrace(ctx, t, ending), ScaleDown(ctx, t), revoke(ctx, t),
			t.Write.Prune(ctx, t.Inner.Client, t.InAgentNamespaces(spec.LabelPod, kube.Secrets), t.Build.Owns))
	}); err != nil {
		return err
	}
	if !sleeps {
		return awaitShutdown(ctx, t, ending)
	}
	// The other pods need their time too. An agent that is slower goes on shutting down beside them.
	half, cancel := context.WithDeadline(ctx, cluster.Halfway(ctx))
	defer cancel()
	err := awaitShutdown(half, t, ending)
	if err != nil && half.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

// agentsAmong drops the pods that only bear an agent's label.
func agentsAmong(t cluster.Target, pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !isAgent(pod) || !slices.Contains(t.AgentNamespaces(), pod.Namespace)
	})
}

// limitGrace deletes the agents' pods whose grace period is longer than the stop, before their Deployment gives them all of it.
func limitGrace(ctx context.Context, t cluster.Target, ending *cluster.Ending) error {
	pods, err := kube.List[corev1.Pod](ctx, t.Inner.Client, kube.Pods.Key(watchedNamespace(t.Workspace), ""), spec.LabelPod)
	if err != nil {
		return err
	}
	return ending.Delete(ctx, t.Inner.Client, slices.DeleteFunc(agentsAmong(t, pods), ending.Fits))
}

// awaitShutdown waits for the agents' pods to end. It gives up early if the cluster is not ending them.
func awaitShutdown(ctx context.Context, t cluster.Target, ending *cluster.Ending) error {
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[corev1.Pod](watcher, t.Inner.Client, kube.Pods.Key(watchedNamespace(t.Workspace), ""), spec.LabelPod)
	began, checked := time.Now(), false
	return await.UntilOrCutOff(ctx, t.Report, watcher, "the agent to shut down", 2*await.Short, func() (await.Progress, error) {
		left := ending.Awaited(agentsAmong(t, view.All()))
		now := await.Progress{Done: len(left) == 0}
		for _, pod := range left {
			if pod.DeletionTimestamp == nil {
				now.Troubles = append(now.Troubles, await.NewTrouble(report.Blocked, kube.Describe("Pod", pod), "its Deployment is not removing it", "", await.Long))
			}
		}
		if !now.Done && !checked && time.Since(began) > 2*await.Short {
			checked = true
			if err := checkShutdown(ctx, t, left); err != nil {
				return now, err
			}
		}
		return now, lockout.ReleasePods(ctx, t.Workspace, t.Inner, left)
	})
}

// checkShutdown looks at a shutdown that takes long, for what would keep it from ever ending.
func checkShutdown(ctx context.Context, t cluster.Target, left []*corev1.Pod) error {
	var overlooked []kube.Key
	for _, pod := range left {
		if pod.DeletionTimestamp == nil {
			overlooked = append(overlooked, kube.Pods.Key(pod.Namespace, pod.Name))
		}
	}
	if t.Inner.Syncer != nil {
		if len(overlooked) > 0 {
			return nil // Putting the cluster to sleep ends them.
		}
		return t.Inner.Syncer.CheckShutdown(ctx)
	}
	if len(overlooked) == 0 || !t.OwnerHasAccess() {
		return nil
	}
	// The controllers' writes may be refused by an admission hook, which no status would show.
	if _, err := lockout.Exempt(ctx, t.Workspace, t.Inner, lockout.Hook.ConcernsPods); err != nil {
		return err
	}
	return lockout.Write(ctx, t.Workspace, t.Inner, 0, func(ctx context.Context) error { return t.Write.Delete(ctx, t.Inner.Client, apply.Any, overlooked...) })
}
