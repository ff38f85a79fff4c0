package converge

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

const agentImageAdvice = "Check the workspace_pod's image, and the workspace_cluster's image_pull_secret."

// pruneAgents deletes what earlier builds made for pods, old tokens among it. A
// ClusterResourceSet never prunes.
func (w *Workspace) pruneAgents(ctx context.Context, inner *innerCluster, wanted []kube.Key, kinds ...kind) error {
	found, err := inParallel(ctx, kinds, func(ctx context.Context, kind kind) ([]kube.Key, error) {
		return find(ctx, inner.Client, kind.key(w.build.InnerNamespace(), ""), workspace.LabelPod)
	})
	if err != nil {
		return err
	}
	stale := slices.DeleteFunc(slices.Concat(found...), func(key kube.Key) bool { return slices.Contains(wanted, key) })
	return w.remove(ctx, inner.Client, w.owns, stale...)
}

// agentViews are the objects in the workspace's cluster that tell how its agents fare.
type agentViews struct {
	pods        *kube.View[corev1.Pod]
	deployments *kube.View[appsv1.Deployment]
	claims      *kube.View[corev1.PersistentVolumeClaim]
	events      *kube.View[corev1.Event]
}

// awaitAgents returns the moment that this build's containers run and no
// earlier one does. Coder turns an agent away until its build has completed,
// and the agent then backs off.
func (s *starter) awaitAgents(ctx context.Context) error {
	namespace := s.build.InnerNamespace()
	views := agentViews{
		pods:        kube.Watch[corev1.Pod](s.watcher, s.inner.Client, pods.key(namespace, ""), workspace.LabelPod),
		deployments: kube.Watch[appsv1.Deployment](s.watcher, s.inner.Client, deployments.key(namespace, ""), workspace.LabelPod),
		claims:      kube.Watch[corev1.PersistentVolumeClaim](s.watcher, s.inner.Client, claims.key(namespace, ""), ""),
		events:      kube.Watch[corev1.Event](s.watcher, s.inner.Client, events.key(namespace, ""), ""),
	}
	lookout := lookout{s.inner.Client, map[types.UID]bool{}}
	inTheWay := &obstacles{starter: s, views: views, began: time.Now(), tried: map[string]time.Time{}}
	var repaired time.Time
	err := s.await(ctx, s.watcher, "the agent's pod to run", func() (outlook, error) {
		// vcluster deletes a claim some time after it finds the host's copy gone.
		if time.Since(repaired) > briefly && slices.ContainsFunc(s.spec.Volumes, func(v workspace.Volume) bool { return views.claims.Get(v.Name) == nil }) {
			repaired = time.Now()
			return outlook{}, s.insist(ctx, s.inner, 0, func(ctx context.Context) error {
				if err := s.applyVolumes(ctx); err != nil {
					return err
				}
				return s.replace(ctx, s.inner.Client, s.render.Agents()...)
			})
		}
		now := s.lookAtAgents(ctx, views, lookout, time.Since(inTheWay.began))
		if !now.done {
			if changed, err := inTheWay.clear(ctx, now.troubles); changed || err != nil {
				return outlook{}, err
			}
		}
		return now, s.rememberVolumes(ctx, views.claims)
	})
	if restoreErr := inTheWay.restoreQuota(ctx); err == nil {
		err = restoreErr
	}
	if err == nil && len(s.spec.Pods) > 0 {
		s.report.Infof("The agent's pod is running")
	}
	return err
}

func (s *starter) lookAtAgents(ctx context.Context, views agentViews, lookout lookout, waited time.Duration) outlook {
	now := outlook{done: true}
	all, events := views.pods.All(), views.events.All()
	current := map[*corev1.Pod]bool{}
	for _, wanted := range s.spec.Pods {
		running, found := false, false
		for _, pod := range all {
			if pod.DeletionTimestamp == nil && wanted.Made(pod) {
				current[pod], found = true, true
				if lookout.runs(ctx, pod, slices.Concat(s.hostEvents.All(), events)) {
					running = true
				} else {
					now.troubles = append(now.troubles, podTroubles(pod, events, agentImageAdvice)...)
				}
			}
		}
		if deployment := views.deployments.Get(wanted.Name); !found && deployment != nil {
			now.troubles = append(now.troubles, deploymentTroubles(deployment)...)
		}
		now.done = now.done && running
	}
	for _, pod := range all {
		// One that nothing has begun to delete by then is the owner's, with a copied label.
		if !current[pod] && isAgent(pod) && (pod.DeletionTimestamp != nil || waited < awhile) {
			now.done = false
			now.troubles = append(now.troubles, newTrouble(report.Blocked, describe("Pod", pod),
				"the previous agent is still shutting down", "Check its shutdown script and its node.", forever))
		}
	}
	var storage []trouble
	for _, volume := range s.spec.Volumes {
		if claim := s.hostClaim(volume.Name); claim != nil {
			storage = append(storage, claimTroubles(claim, s.hostEvents.All())...)
		} else if claim := views.claims.Get(volume.Name); claim != nil {
			storage = append(storage, claimTroubles(claim, events)...)
		}
	}
	// A pod without its volume is only a symptom.
	now.troubles = append(storage, now.troubles...)
	return now
}
