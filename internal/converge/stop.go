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
// cluster holds, and needs nothing of the workspace's own API server to succeed.
func (w *Workspace) Stop(ctx context.Context, onStop workspace.OnStop, deadline time.Duration, memory eval.Memory) error {
	if !w.existed {
		w.report.Infof("The workspace has no cluster, so there is nothing to stop")
		return nil
	}
	if w.unreadable != nil {
		return w.unreadable
	}
	return w.transition(ctx, deadline, func(ctx context.Context) error {
		if err := w.claim(ctx); err != nil {
			return err
		}
		if err := w.remember(ctx, func(record *workspace.Record) { record.Memory = memory }); err != nil {
			return err
		}
		var reached bool
		if err := w.step("stop", "agents", func() (err error) {
			reached, err = w.endAgents(ctx, deadline/2)
			return err
		}); err != nil {
			return err
		}
		switch {
		case onStop == workspace.Delete:
			return w.step("delete", "cluster", func() error { return w.discardCluster(ctx) })
		case onStop == workspace.Keep && reached:
			w.report.Infof("The cluster keeps running")
			return nil
		}
		return w.step("stop", "control plane", func() error { return w.sleep(ctx) })
	})
}

// endAgents says whether the workspace's cluster did its part.
func (w *Workspace) endAgents(ctx context.Context, grace time.Duration) (bool, error) {
	if err := w.stopPayload(ctx); err != nil {
		return false, err
	}
	pod, err := kube.Get[corev1.Pod](ctx, w.client, pods.key(w.namespace, controlPlanePod))
	if err != nil || !isReady(pod) {
		return false, err
	}
	login, err := kube.Get[corev1.Secret](ctx, w.client, w.loginKey())
	if err != nil {
		return false, err
	}
	inner, err := w.connect(ctx, login)
	if err == nil {
		defer inner.close()
		err = w.endAgentsIn(ctx, inner, grace)
	}
	if err == nil || ctx.Err() != nil || report.CauseOf(err) == report.Superseded {
		return err == nil, errors.Join(err, ctx.Err())
	}
	w.report.Warnf("The workspace's cluster did not stop its agent and revoke its kubeconfig, so it is put to sleep as it is. The next start revokes the kubeconfig. %v", explain(err))
	return false, nil
}

func (w *Workspace) endAgentsIn(ctx context.Context, inner *innerCluster, grace time.Duration) error {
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
	view := kube.Watch[corev1.Pod](watcher, inner.Client, pods.key(workspace.InnerNamespace, ""), workspace.LabelPod)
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
	key := secrets.key(w.namespace, workspace.AgentSet)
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
	keys, err := find(ctx, inner.Client, deployments.key(workspace.InnerNamespace, ""), workspace.LabelPod)
	if err != nil {
		return err
	}
	return w.scale(ctx, inner.Client, 0, keys...)
}

// sleep removes every pod. It needs no Helm run, and the provider leaves it so.
func (w *Workspace) sleep(ctx context.Context) error {
	w.report.Infof("Putting the cluster to sleep")
	if err := w.holdRelease(ctx); err != nil {
		return err
	}
	if err := w.scale(ctx, w.client, 0, w.statefulSetKey()); err != nil {
		return err
	}
	if err := w.drain(ctx); err != nil {
		return err
	}
	w.report.Infof("No pod remains; all data does")
	return nil
}

// holdRelease keeps a Helm run that a failed or cancelled start left pending
// from starting the control plane after the stop.
func (w *Workspace) holdRelease(ctx context.Context) error {
	key := w.vclusterKey()
	before, err := kube.Get[vcluster](ctx, w.client, key)
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	if err != nil || before == nil || before.deployed() || before.DeletionTimestamp != nil {
		return err
	}
	values, err := workspace.ParseValues(before.Spec.HelmRelease.Values)
	if err != nil {
		return nil // Helm cannot run with such values either.
	}
	values.SetReplicas(0)
	if err := w.patch(ctx, w.client, map[string]any{"spec": map[string]any{"helmRelease": map[string]any{"values": values.String()}}}, key); err != nil {
		return err
	}
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[vcluster](watcher, w.client, key, "")
	began := time.Now()
	return w.await(ctx, watcher, "the vcluster provider to finish an earlier Helm run", func() (outlook, error) {
		v := view.Get(key.Name)
		// A provider that is away finds the new values when it returns.
		return outlook{done: v == nil || v.deployed() || v.failure() != "" || len(v.Finalizers) == 0 || time.Since(began) > awhile}, nil
	})
}
