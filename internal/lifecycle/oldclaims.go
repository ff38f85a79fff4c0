package lifecycle

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/fleet"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/record"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/spec"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

func oldKey(claim spec.OldClaim) kube.Key { return kube.Claims.Key(claim.Namespace, claim.Name) }

// usersOf returns the pods that have an old claim, and that are not a transfer's.
func usersOf(claim kube.Key, pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return kube.HasEnded(pod) || pod.Labels[transfer.Label] != "" || !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		})
	})
}

// CheckOldClaims returns a refusal unless each claim is the one that Terraform made, and is at rest. It writes nothing.
func (w *Workspace) CheckOldClaims(ctx context.Context, move *spec.Move, yetToStop bool) (refusal *report.Failure, _ error) {
	for _, claim := range move.Claims {
		key := oldKey(claim)
		live, err := kube.Get[corev1.PersistentVolumeClaim](ctx, w.Client, key)
		if err != nil {
			return nil, await.Explain(err)
		}
		if live == nil || claim.UID != "" && string(live.UID) != claim.UID {
			return &report.Failure{
				Reason: fmt.Sprintf("the management cluster at %s does not have the %s that it names", w.Config.Host, key),
				Remedy: "The claim must be in the cluster that is to hold the workspace. If it was made anew, stop the workspace under Terraform once more.",
			}, nil
		}
		pods, err := kube.List[corev1.Pod](ctx, w.Client, kube.Pods.Key(claim.Namespace, ""), "")
		if err != nil {
			return nil, await.Explain(err)
		}
		for _, pod := range usersOf(key, pods) {
			if pod.DeletionTimestamp == nil && !yetToStop {
				return &report.Failure{Reason: fmt.Sprintf("%s still uses %s", kube.Describe("Pod", pod), key), Remedy: "Stop the workspace under Terraform first."}, nil
			}
		}
	}
	return nil, nil
}

// awaitUnused waits for the old agent, which Terraform's stop may have left shutting down.
func (s *starter) awaitUnused(ctx context.Context, claim kube.Key) error {
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	pods := kube.Watch[corev1.Pod](watcher, s.Client, kube.Pods.Key(claim.Namespace, ""), "")
	return s.Await(ctx, watcher, "the old agent to end", func() (await.Progress, error) {
		now := await.Progress{Done: true}
		for _, pod := range usersOf(claim, pods.All()) {
			now.Done, now.Troubles = false, append(now.Troubles, await.NewTrouble(report.Blocked, kube.Describe("Pod", pod), "it still uses "+claim.String(), "End it.", await.Forever))
		}
		return now, nil
	})
}

// abandonMove ends the pods that a killed move has left on the old claims. They would keep those from being mounted or deleted.
func (w *Workspace) abandonMove(ctx context.Context) {
	if !w.Store.Record.Move.Pending() {
		return
	}
	old := transfer.Site{Client: w.Client, WorkspaceID: w.Build.WorkspaceID}
	for _, claim := range w.Store.Record.Move.Claims {
		if err := old.Remove(ctx, claim.Namespace); err != nil {
			w.Report.Warnf("A pod with the label %s=%s may be left on %s: %v", transfer.Label, w.Build.WorkspaceID, oldKey(claim), err)
		}
	}
}

// oldClaims returns those that are still there, or that cannot be looked at.
func (w *Workspace) oldClaims(ctx context.Context, move *spec.Move) []spec.OldClaim {
	if move == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(move.Claims), func(claim spec.OldClaim) bool {
		live, err := w.Client.Get(ctx, oldKey(claim))
		return err == nil && live == nil
	})
}

func (w *Workspace) tellOfOldClaims(ctx context.Context) {
	for _, claim := range w.oldClaims(ctx, w.Store.Record.Move) {
		w.Report.Infof("Terraform's claim %s/%s is kept as it was. To free it, the operator runs: %s", claim.Namespace, claim.Name, claim.DeleteCommand())
	}
}

// FreeableClaims returns the claims from which a workspace's finished move has copied, and that are still there.
func FreeableClaims(ctx context.Context, h *fleet.Host, layout spec.Layout) ([]spec.OldClaim, error) {
	w, err := newWorkspace(h, record.Build{Build: spec.Build{Layout: layout}}, report.New(report.Discard))
	if err != nil {
		return nil, err
	}
	stored, _, err := w.Store.Read(ctx)
	if err != nil || stored.Move.Pending() {
		return nil, err
	}
	return w.oldClaims(ctx, stored.Move), nil
}
