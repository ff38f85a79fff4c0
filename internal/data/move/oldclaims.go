package move

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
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

// CheckClaims returns a refusal unless each claim is the one that Terraform made, and is at rest. It writes nothing.
func CheckClaims(ctx context.Context, w *cluster.Workspace, move *spec.Move, yetToStop bool) (refusal *report.Failure, _ error) {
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
func (s mover) awaitUnused(ctx context.Context, claim kube.Key) error {
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	pods := kube.Watch[corev1.Pod](watcher, s.Client, kube.Pods.Key(claim.Namespace, ""), "")
	return await.Until(ctx, s.Report, watcher, "the old agent to end", func() (await.Progress, error) {
		now := await.Progress{Done: true}
		for _, pod := range usersOf(claim, pods.All()) {
			now.Done, now.Troubles = false, append(now.Troubles, await.NewTrouble(report.Blocked, kube.Describe("Pod", pod), "it still uses "+claim.String(), "End it.", await.Forever))
		}
		return now, nil
	})
}

// Abandon ends the pods that a killed move has left on the old claims. They would keep those from being mounted or deleted.
func Abandon(ctx context.Context, w *cluster.Workspace) {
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

// UnusedClaims returns the claims of a move that are still the ones that Terraform made, and that no pod uses.
func UnusedClaims(ctx context.Context, w *cluster.Workspace, move *spec.Move) (unused []spec.OldClaim, all bool, _ error) {
	all = true
	for _, claim := range move.Claims {
		live, err := w.Client.Get(ctx, oldKey(claim))
		if err != nil {
			return nil, false, err
		}
		// A claim that has taken the name may be another workspace's.
		if live == nil || claim.UID != "" && string(live.GetUID()) != claim.UID {
			continue
		}
		pods, err := kube.List[corev1.Pod](ctx, w.Client, kube.Pods.Key(claim.Namespace, ""), "")
		if err != nil {
			return nil, false, err
		}
		if len(usersOf(oldKey(claim), pods)) > 0 {
			all = false
		} else {
			unused = append(unused, claim)
		}
	}
	return unused, all, nil
}

// TellOfFreeableClaims names the old claims of a deleted workspace, and says whether it has seen that there is none.
func TellOfFreeableClaims(ctx context.Context, w *cluster.Workspace) (none bool) {
	if w.Store.Record.Move == nil {
		return true
	}
	unused, all, err := UnusedClaims(ctx, w, w.Store.Record.Move)
	for _, claim := range unused {
		w.Report.Infof("Terraform's claim %s/%s is kept as it was. To free it, the operator runs: %s", claim.Namespace, claim.Name, claim.DeleteCommand())
	}
	if err != nil {
		w.Report.Infof("Terraform's claims are kept as they were, and could not be looked at: %v", err)
	} else if !all {
		w.Report.Infof("A claim of Terraform's is kept, and a pod still uses it")
	}
	return all && len(unused) == 0
}
