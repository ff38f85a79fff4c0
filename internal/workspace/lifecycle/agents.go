package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/lockout"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const agentImageAdvice = "Check the pod's image, and the workspace_cluster's image_pull_secret."

// deliverAgents applies the agents' objects, unless the cluster's delivery has just done so.
func (s *starter) deliverAgents(ctx context.Context) (err error) {
	if err := s.applyNeeds(ctx); err != nil {
		return err
	}
	objects, delivered := s.Render.Agents(), false
	if s.handle.Delivery != nil {
		if delivered, err = s.handle.Delivery.Await(ctx, s.inner, objects); err != nil {
			return err
		}
	}
	if !delivered || s.scaledDown {
		if err := s.Write.Replace(ctx, s.inner.Client, objects...); err != nil {
			return err
		}
	}
	bindings := kube.ClusterRoleBindings
	if s.Build.Kind.Confined() {
		bindings = kube.RoleBindings
	}
	return s.pruneAgents(ctx, s.inner, kube.KeysOf(objects), kube.Deployments, kube.Secrets, kube.ServiceAccounts, bindings)
}

// pruneAgents deletes what earlier builds made for pods, old tokens among it. A
// ClusterResourceSet never prunes.
func (w *Workspace) pruneAgents(ctx context.Context, inner *cluster.Connection, wanted []kube.Key, kinds ...kube.Kind) error {
	found, err := kube.InParallel(ctx, kinds, func(ctx context.Context, kind kube.Kind) ([]kube.Key, error) {
		return w.ListInAgentNamespaces(ctx, inner, kind, spec.LabelPod)
	})
	if err != nil {
		return err
	}
	stale := slices.DeleteFunc(slices.Concat(found...), func(key kube.Key) bool { return slices.Contains(wanted, key) })
	return w.Write.Delete(ctx, inner.Client, w.Build.Owns, stale...)
}

// agentViews are the objects in the workspace's cluster that tell how its agents fare.
type agentViews struct {
	pods        *kube.View[corev1.Pod]
	deployments *kube.View[appsv1.Deployment]
	claims      *kube.View[corev1.PersistentVolumeClaim]
	events      *kube.View[corev1.Event]
	namespaces  []string
}

// agentPods returns the pods with an agent's label.
func (v agentViews) agentPods() []*corev1.Pod {
	return slices.DeleteFunc(v.pods.All(), func(pod *corev1.Pod) bool { return !slices.Contains(v.namespaces, pod.Namespace) })
}

// watchedNamespace returns the one namespace of the agents and volumes, or else "", which stands for all.
func (w *Workspace) watchedNamespace() string {
	if len(w.AgentNamespaces()) > 1 {
		return ""
	}
	return w.Build.InnerNamespace()
}

// made says whether a live pod comes from one of the spec's.
func (s *starter) made(wanted spec.Pod, pod *corev1.Pod) bool {
	return pod.Namespace == s.Build.Resolve(wanted.Namespace) && wanted.Made(pod)
}

// awaitAgents returns as soon as this build's containers run and no
// earlier one does. Coder turns an agent away until its build has completed,
// and the agent then backs off.
func (s *starter) awaitAgents(ctx context.Context) error {
	namespace := s.watchedNamespace()
	views := agentViews{
		namespaces:  s.AgentNamespaces(),
		pods:        kube.Watch[corev1.Pod](s.Watcher, s.inner.Client, kube.Pods.Key(namespace, ""), spec.LabelPod),
		deployments: kube.Watch[appsv1.Deployment](s.Watcher, s.inner.Client, kube.Deployments.Key(namespace, ""), spec.LabelPod),
		claims:      kube.Watch[corev1.PersistentVolumeClaim](s.Watcher, s.inner.Client, kube.Claims.Key(namespace, ""), ""),
		events:      kube.Watch[corev1.Event](s.Watcher, s.inner.Client, kube.Events.Key(namespace, ""), ""),
	}
	inTheWay := &obstacles{starter: s, views: views, began: time.Now(), tried: map[string]time.Time{}}
	var repaired time.Time
	lacking := missingObjects{starter: s, checked: time.Now()}
	lacksClaim := func(v spec.Volume) bool {
		claim := views.claims.In(s.Build.Resolve(v.Namespace), v.Name)
		_, hadStorage := s.Store.Record.Volume(v.ID())
		return claim == nil || hadStorage && s.missingVolume(v, claim) != ""
	}
	err := s.Await(ctx, s.Watcher, "the agent's pod to run", func() (await.Progress, error) {
		// A virtual cluster that finds the host's copy of a claim gone deletes the claim or, after a sleep, makes a copy that never binds.
		if time.Since(repaired) > await.Short && slices.ContainsFunc(s.Spec.Volumes, lacksClaim) {
			repaired = time.Now()
			return await.Progress{}, lockout.Write(ctx, s.shared, s.inner, 0, func(ctx context.Context) error {
				if err := s.applyVolumes(ctx); err != nil {
					return err
				}
				return s.Write.Replace(ctx, s.inner.Client, s.Render.Agents()...)
			})
		}
		now := s.lookAtAgents(views, time.Since(inTheWay.began))
		if !now.Done {
			if changed, err := inTheWay.clear(ctx, now.Troubles); changed || err != nil {
				return await.Progress{}, err
			}
			now.Troubles = lacking.explain(ctx, now.Troubles)
		}
		return now, s.rememberVolumes(ctx, views.claims)
	})
	if s.handle.Quota != nil {
		err = cmp.Or(err, s.handle.Quota.Restore(ctx))
	}
	if err == nil && len(s.Spec.Pods) > 0 {
		s.Report.Infof("The agent's pod is running")
	}
	return err
}

// lookAtAgents says whether this build's agents run and no earlier one does, and if not, why.
func (s *starter) lookAtAgents(views agentViews, waited time.Duration) await.Progress {
	now := await.Progress{Done: true}
	all, events := views.agentPods(), views.events.All()
	current := map[*corev1.Pod]bool{}
	for _, wanted := range s.Spec.Pods {
		running, found := false, false
		for _, pod := range all {
			if pod.DeletionTimestamp == nil && s.made(wanted, pod) {
				current[pod], found = true, true
				if agentRuns(pod, wanted.ContainerName, time.Now()) {
					running = true
				} else {
					now.Troubles = append(now.Troubles, await.PodTroubles(pod, events, agentImageAdvice)...)
				}
			}
		}
		if deployment := views.deployments.In(s.Build.Resolve(wanted.Namespace), wanted.Name); !found && deployment != nil {
			now.Troubles = append(now.Troubles, await.DeploymentTroubles(deployment)...)
		}
		now.Done = now.Done && running
	}
	for _, pod := range all {
		// An old agent's pod is soon deleted by its Deployment. One that is not is the owner's, with a copied label.
		if !current[pod] && isAgent(pod) && (pod.DeletionTimestamp != nil || waited < await.Long) {
			now.Done = false
			now.Troubles = append(now.Troubles, await.NewTrouble(report.Blocked, kube.Describe("Pod", pod),
				"the previous agent is still shutting down", "Check its shutdown script and its node.", await.Forever))
		}
	}
	var storage []await.Trouble
	for _, volume := range s.Spec.Volumes {
		if claim := s.hostClaim(volume); claim != nil {
			storage = append(storage, await.ClaimTroubles(claim, s.handle.Host.Events.All())...)
		} else if claim := views.claims.In(s.Build.Resolve(volume.Namespace), volume.Name); claim != nil {
			storage = append(storage, await.ClaimTroubles(claim, events)...)
		}
	}
	// A pod without its volume is only a symptom.
	now.Troubles = append(storage, now.Troubles...)
	return now
}
