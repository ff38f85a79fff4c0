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

// Stop ends the agents and revokes the kubeconfig. It works from what the
// cluster holds. A vcluster is stopped even if its own API server is broken.
func (w *Workspace) Stop(ctx context.Context, onStop workspace.OnStop, deadline time.Duration, memory eval.Memory) error {
	if w.unreadable != nil {
		return w.unreadable
	}
	return w.transition(ctx, deadline, func(ctx context.Context) error {
		if !w.existed {
			return w.stopAbsent(ctx)
		}
		disposable, err := w.disposable(ctx, onStop)
		if err != nil {
			return err
		}
		if err := w.claim(ctx, func(record *workspace.Record) { record.Memory, record.Disposable = memory, disposable }); err != nil {
			return err
		}
		w.tellOfRecovery()
		if err := w.stopPayload(ctx); err != nil {
			return err
		}
		var held heldClaims
		var uncounted error
		unreached := w.step("stop", "agents", func() error {
			inner, err := w.cluster().reach(ctx)
			defer inner.close()
			if held, uncounted = w.cluster().claims(ctx, inner); uncounted == nil {
				w.tellOfLostClaims(held)
			}
			if err != nil {
				return err
			}
			return w.endAgents(ctx, inner, deadline/2)
		})
		if ctx.Err() != nil || report.CauseOf(unreached) == report.Superseded {
			return errors.Join(unreached, ctx.Err())
		}
		if onStop == workspace.Delete && w.mayDiscard(held, uncounted) {
			return w.step("delete", "cluster", func() error { return w.discardCluster(ctx, held) })
		}
		return w.cluster().rest(ctx, onStop, unreached)
	})
}

// stopAbsent is the stop of a workspace that the management cluster has nothing of.
func (w *Workspace) stopAbsent(ctx context.Context) error {
	if err := w.confirmNothingElsewhere(ctx); err != nil {
		return err
	}
	switch {
	case w.terminating:
		w.report.Warnf("Namespace %s is being deleted, and the workspace's pods and volumes with it. There is nothing else to stop.", w.namespace)
	case w.warnIfUnconfirmed():
	case w.build.Serial > 0:
		w.report.Warnf("The workspace was deleted from namespace %s outside Coder, so there is nothing to stop.", w.namespace)
	default:
		w.report.Infof("The workspace has no cluster, so there is nothing to stop")
	}
	return nil
}

// disposable returns [workspace.Record.Disposable], and works it out for a record that has none.
func (w *Workspace) disposable(ctx context.Context, onStop workspace.OnStop) (*bool, error) {
	if w.record.Disposable != nil {
		return w.record.Disposable, nil
	}
	if onStop != workspace.Delete {
		return new(false), nil
	}
	version, err := w.clusterAPIVersion(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := w.client.Get(ctx, w.clusterKey(version))
	return new(!w.record.Ran() || cluster != nil && madeByLastBuild(cluster, w.record.Holder)), err
}

// mayDiscard says whether on_stop = "delete" is carried out, and logs why not.
func (w *Workspace) mayDiscard(held heldClaims, uncounted error) bool {
	const kept = `The template now says on_stop = "delete", but this cluster was made to keep its data, so it is not deleted.`
	disposable := *w.record.Disposable || !w.record.Ran()
	if !disposable && uncounted != nil {
		w.report.Warnf("%s Its claims could not be read: %v", kept, explain(uncounted))
		return false
	}
	if against := claimsAgainstDiscard(disposable, held); len(against) > 0 {
		w.report.Warnf("%s It holds the claims %s. For a cluster that goes at every stop, create a new workspace.", kept, against)
		return false
	}
	return true
}

// tellOfLostClaims names the claims that are gone, or that go when the stop ends their pods.
func (w *Workspace) tellOfLostClaims(held heldClaims) {
	if going := held.where(heldClaim.deleting); len(going) > 0 {
		w.report.Warnf("These claims were deleted outside Coder, and their files are lost once the pods that use them have ended: %s.", going)
	}
	for _, volume := range w.record.Volumes {
		if held.find(w.build.InnerNamespace(), volume.Name) == nil {
			w.report.Warnf("Volume %q was deleted outside Coder, and its files are lost.", volume.Name)
		}
	}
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
