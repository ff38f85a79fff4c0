package converge

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// innerCourtesy bounds the requests to a cluster that its owner may have broken.
const innerCourtesy = 15 * time.Second

func (w *Workspace) endAgents(ctx context.Context, inner *innerCluster, grace time.Duration) error {
	w.report.Infof("Stopping the agent and revoking the kubeconfig")
	quick, cancel := context.WithTimeout(ctx, innerCourtesy)
	defer cancel()
	if err := w.insist(quick, inner, 0, func(ctx context.Context) error {
		return errors.Join(w.stopAgents(ctx, inner), w.revoke(ctx, inner, ""), w.pruneAgents(ctx, inner, nil, secrets))
	}); err != nil {
		return err
	}
	ctx, cancel = context.WithTimeout(ctx, grace)
	defer cancel()
	return w.awaitShutdown(ctx, inner, int64(grace.Seconds()))
}

// awaitShutdown gives the agents their time only as long as the cluster is seen to be ending them.
func (w *Workspace) awaitShutdown(ctx context.Context, inner *innerCluster, grace int64) error {
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[corev1.Pod](watcher, inner.Client, pods.key(w.build.InnerNamespace(), ""), workspace.LabelPod)
	began, checked := time.Now(), false
	return w.awaitUnlessCutOff(ctx, watcher, "the agent to shut down", 2*briefly, func() (outlook, error) {
		left := slices.DeleteFunc(view.All(), func(pod *corev1.Pod) bool { return !isAgent(pod) })
		now := outlook{done: len(left) == 0}
		for _, pod := range left {
			if pod.DeletionTimestamp == nil {
				now.troubles = append(now.troubles, newTrouble(report.Blocked, describe("Pod", pod), "its Deployment is not removing it", "", awhile))
			}
		}
		if !now.done && !checked && time.Since(began) > 2*briefly {
			checked = true
			if err := w.checkShutdown(ctx, inner, left); err != nil {
				return now, err
			}
		}
		return now, w.releasePods(ctx, inner, left, max(grace, workspace.ShutdownSeconds))
	})
}

// checkShutdown looks at a shutdown that takes long, for what would keep it from ever ending.
func (w *Workspace) checkShutdown(ctx context.Context, inner *innerCluster, left []*corev1.Pod) error {
	var overlooked []kube.Key
	for _, pod := range left {
		if pod.DeletionTimestamp == nil {
			overlooked = append(overlooked, pods.key(pod.Namespace, pod.Name))
		}
	}
	if w.build.Kind == workspace.KindVCluster {
		if len(overlooked) > 0 {
			return nil // Sleep ends them.
		}
		return w.checkSyncer(ctx)
	}
	if len(overlooked) == 0 || !w.ownerHasAccess() {
		return nil
	}
	// The controllers' writes may be refused with no word of it.
	if _, err := w.exemptFrom(ctx, inner, hook.concernsPods); err != nil {
		return err
	}
	return w.insist(ctx, inner, 0, func(ctx context.Context) error { return w.remove(ctx, inner.Client, always, overlooked...) })
}

func (w *Workspace) stopAgents(ctx context.Context, inner *innerCluster) error {
	keys, err := find(ctx, inner.Client, deployments.key(w.build.InnerNamespace(), ""), workspace.LabelPod)
	if err != nil {
		return err
	}
	return w.scale(ctx, inner.Client, 0, keys...)
}

// checkSyncer fails if vcluster has not passed the agents' deletion on to the host, where they run.
func (w *Workspace) checkSyncer(ctx context.Context) error {
	copies, err := kube.List[corev1.Pod](ctx, w.client, pods.key(w.namespace, ""), workspace.LabelPod)
	if err != nil {
		return err
	}
	for _, pod := range copies {
		if pod.Annotations[annotationInnerNamespace] == w.build.InnerNamespace() && pod.DeletionTimestamp != nil {
			return nil
		}
	}
	return &report.Failure{Cause: report.Blocked, Object: "The control plane in " + w.namespace, Reason: "it does not pass the end of the agent's pod on to the host, or does not learn of it"}
}
