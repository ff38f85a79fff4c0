package lifecycle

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

// shutdownRequestTimeout bounds the requests to a cluster that its owner may have broken.
const shutdownRequestTimeout = 15 * time.Second

// endAgents revokes the kubeconfig, and ends the agents' pods. sleeps says that the cluster's other pods are to end too.
func (w *Workspace) endAgents(ctx context.Context, inner *cluster.Connection, ending *cluster.Ending, sleeps bool) error {
	w.Report.Infof("Stopping the agent and revoking the kubeconfig")
	quick, cancel := context.WithTimeout(ctx, shutdownRequestTimeout)
	defer cancel()
	if err := lockout.Write(quick, w.shared, inner, 0, func(ctx context.Context) error {
		return errors.Join(w.limitGrace(ctx, inner, ending), w.stopAgents(ctx, inner), w.revoke(ctx, inner, ""), w.pruneAgents(ctx, inner, nil, kube.Secrets))
	}); err != nil {
		return err
	}
	if !sleeps {
		return w.awaitShutdown(ctx, inner, ending)
	}
	// The other pods need their time too. An agent that is slower goes on shutting down beside them.
	half, cancel := context.WithDeadline(ctx, cluster.Halfway(ctx))
	defer cancel()
	err := w.awaitShutdown(half, inner, ending)
	if err != nil && half.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

// agentsAmong drops the pods that only bear an agent's label.
func (w *Workspace) agentsAmong(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !isAgent(pod) || !slices.Contains(w.AgentNamespaces(), pod.Namespace)
	})
}

// limitGrace deletes the agents' pods whose grace period is longer than the stop, before their Deployment gives them all of it.
func (w *Workspace) limitGrace(ctx context.Context, inner *cluster.Connection, ending *cluster.Ending) error {
	pods, err := kube.List[corev1.Pod](ctx, inner.Client, kube.Pods.Key(w.watchedNamespace(), ""), spec.LabelPod)
	if err != nil {
		return err
	}
	return ending.Delete(ctx, inner.Client, slices.DeleteFunc(w.agentsAmong(pods), ending.Fits))
}

// awaitShutdown waits for the agents' pods to end. It gives up early if the cluster is not ending them.
func (w *Workspace) awaitShutdown(ctx context.Context, inner *cluster.Connection, ending *cluster.Ending) error {
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[corev1.Pod](watcher, inner.Client, kube.Pods.Key(w.watchedNamespace(), ""), spec.LabelPod)
	began, checked := time.Now(), false
	return await.UntilOrCutOff(ctx, w.Report, watcher, "the agent to shut down", 2*await.Short, func() (await.Progress, error) {
		left := ending.Awaited(w.agentsAmong(view.All()))
		now := await.Progress{Done: len(left) == 0}
		for _, pod := range left {
			if pod.DeletionTimestamp == nil {
				now.Troubles = append(now.Troubles, await.NewTrouble(report.Blocked, kube.Describe("Pod", pod), "its Deployment is not removing it", "", await.Long))
			}
		}
		if !now.Done && !checked && time.Since(began) > 2*await.Short {
			checked = true
			if err := w.checkShutdown(ctx, inner, left); err != nil {
				return now, err
			}
		}
		return now, lockout.ReleasePods(ctx, w.shared, inner, left)
	})
}

// checkShutdown looks at a shutdown that takes long, for what would keep it from ever ending.
func (w *Workspace) checkShutdown(ctx context.Context, inner *cluster.Connection, left []*corev1.Pod) error {
	var overlooked []kube.Key
	for _, pod := range left {
		if pod.DeletionTimestamp == nil {
			overlooked = append(overlooked, kube.Pods.Key(pod.Namespace, pod.Name))
		}
	}
	if inner.Syncer != nil {
		if len(overlooked) > 0 {
			return nil // Putting the cluster to sleep ends them.
		}
		return inner.Syncer.CheckShutdown(ctx)
	}
	if len(overlooked) == 0 || !w.OwnerHasAccess() {
		return nil
	}
	// The controllers' writes may be refused by an admission hook, which no status would show.
	if _, err := lockout.Exempt(ctx, w.shared, inner, lockout.Hook.ConcernsPods); err != nil {
		return err
	}
	return lockout.Write(ctx, w.shared, inner, 0, func(ctx context.Context) error { return w.Write.Delete(ctx, inner.Client, apply.Any, overlooked...) })
}

func (w *Workspace) stopAgents(ctx context.Context, inner *cluster.Connection) error {
	keys, err := w.ListInAgentNamespaces(ctx, inner, kube.Deployments, spec.LabelPod)
	if err != nil {
		return err
	}
	return w.Write.Scale(ctx, inner.Client, 0, keys...)
}
