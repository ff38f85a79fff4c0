package converge

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/eval"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// innerCourtesy bounds the requests to a cluster that its owner may have broken.
const innerCourtesy = 15 * time.Second

// Stop ends the agents and revokes the kubeconfig. It works from what the
// cluster holds. A vcluster is stopped even if its own API server is broken.
func (w *Workspace) Stop(ctx context.Context, onStop workspace.OnStop, deadline time.Duration, memory eval.Memory) error {
	if !w.existed {
		w.report.Infof("The workspace has no cluster, so there is nothing to stop")
		return nil
	}
	if w.unreadable != nil {
		return w.unreadable
	}
	return w.transition(ctx, deadline, func(ctx context.Context) error {
		if err := w.claim(ctx, func(record *workspace.Record) { record.Memory = memory }); err != nil {
			return err
		}
		if err := w.stopPayload(ctx); err != nil {
			return err
		}
		unreached := w.step("stop", "agents", func() error { return w.endAgents(ctx, deadline/2) })
		switch {
		case ctx.Err() != nil || report.CauseOf(unreached) == report.Superseded:
			return errors.Join(unreached, ctx.Err())
		case onStop == workspace.Delete:
			return w.step("delete", "cluster", func() error { return w.discardCluster(ctx) })
		}
		return w.cluster().rest(ctx, onStop, unreached)
	})
}

func (w *Workspace) endAgents(ctx context.Context, grace time.Duration) error {
	inner, err := w.cluster().reach(ctx)
	if err != nil {
		return err
	}
	defer inner.close()
	w.report.Infof("Stopping the agent and revoking the kubeconfig")
	quick, cancel := context.WithTimeout(ctx, innerCourtesy)
	defer cancel()
	if err := errors.Join(w.stopAgents(quick, inner), w.revoke(quick, inner, ""), w.pruneAgents(quick, inner, nil, secrets)); err != nil {
		return err
	}
	ctx, cancel = context.WithTimeout(ctx, grace)
	defer cancel()
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[corev1.Pod](watcher, inner.Client, pods.key(w.build.InnerNamespace(), ""), workspace.LabelPod)
	return w.await(ctx, watcher, "the agent to shut down", func() (outlook, error) {
		now := outlook{done: true}
		for _, pod := range view.All() {
			if len(pod.OwnerReferences) > 0 && !hasEnded(pod) {
				now.done = false
				if pod.DeletionTimestamp == nil {
					now.troubles = append(now.troubles, newTrouble(report.Blocked, describe("Pod", pod), "its Deployment is not removing it", "", awhile))
				}
			}
		}
		return now, nil
	})
}

// stopPayload keeps the ClusterResourceSet from starting an agent with an old token at the next wake.
func (w *Workspace) stopPayload(ctx context.Context) error {
	key := secrets.key(w.namespace, w.build.HostName(workspace.AgentSet))
	secret, err := kube.Get[corev1.Secret](ctx, w.client, key)
	if err != nil || secret == nil || !w.owns(secret) {
		return err
	}
	// A payload that does not parse delivers nothing, and is replaced by an empty one.
	running, _ := workspace.ParseObjects(string(secret.Data[workspace.PayloadKey]))
	render := workspace.Renderer{Build: w.build.Build}
	return w.applyToHost(ctx, render.Payload(key.Name, render.StoppedAgents(running)...))
}

func (w *Workspace) stopAgents(ctx context.Context, inner *innerCluster) error {
	keys, err := find(ctx, inner.Client, deployments.key(w.build.InnerNamespace(), ""), workspace.LabelPod)
	if err != nil {
		return err
	}
	return w.scale(ctx, inner.Client, 0, keys...)
}
