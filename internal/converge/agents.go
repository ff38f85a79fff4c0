package converge

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// deliveryGrace is how long a new cluster waits for Cluster API, which tries a
// failed connection again only after 30 s.
const deliveryGrace = 40 * time.Second

const agentImageAdvice = "Check the workspace_pod's image, and the workspace_cluster's image_pull_secret."

// deliverAgents leaves a new cluster's agents to the ClusterResourceSet. Later
// it also applies the same objects itself: Cluster API takes up to 30 s to
// notice a wake, and never restores what the owner deleted.
func (s *starter) deliverAgents(ctx context.Context) error {
	objects := s.render.Agents()
	delivered := false
	if s.fresh && len(objects) > 0 {
		var err error
		if delivered, err = s.awaitDelivery(ctx, workspace.PayloadHash(objects)); err != nil {
			return err
		}
	}
	if !delivered {
		if err := s.replace(ctx, s.inner.Client, objects...); err != nil {
			return err
		}
	}
	bindings := adminRoles
	if s.build.Kind.Confined() {
		bindings = roleBindings
	}
	return s.pruneAgents(ctx, s.inner, keysOf(objects), deployments, secrets, accounts, bindings)
}

// awaitDelivery trusts the binding alone: the set's own condition can be true with nothing applied.
func (s *starter) awaitDelivery(ctx context.Context, hash string) (delivered bool, err error) {
	version, cluster, set := s.render.Site.ClusterAPIVersion, s.build.ClusterName(), s.build.HostName(workspace.AgentSet)
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	bindings := kube.Watch[addonsv1.ClusterResourceSetBinding](watcher, s.client, kind{addonsGroup + "/" + version, "ClusterResourceSetBinding"}.key(s.namespace, cluster), "")
	sets := kube.Watch[resourceSet](watcher, s.client, resourceSets(version).key(s.namespace, set), "")
	began := time.Now()
	err = s.await(ctx, watcher, "the ClusterResourceSet to deliver the agent", func() (outlook, error) {
		attempt := deliveryOf(bindings.Get(cluster), set, hash)
		switch {
		case attempt != nil && attempt.Applied != nil && *attempt.Applied:
			delivered = true
		case attempt != nil:
			return outlook{troubles: resourceSetTroubles(sets.Get(set))}, nil
		case time.Since(began) < deliveryGrace:
			return outlook{}, nil
		default:
			s.report.Warnf("Cluster API has not delivered the agent, so the provisioner applies it. The operator should check that Cluster API can reach the address in %s.", s.loginKey())
		}
		return outlook{done: true}, nil
	})
	return delivered, err
}

// deliveryOf returns Cluster API's last attempt at a set's payload with this hash, or nil.
func deliveryOf(binding *addonsv1.ClusterResourceSetBinding, name, hash string) *addonsv1.ResourceBinding {
	if binding == nil {
		return nil
	}
	for _, set := range binding.Spec.Bindings {
		for _, resource := range set.Resources {
			if set.ClusterResourceSetName == name && resource.Hash == hash {
				return &resource
			}
		}
	}
	return nil
}

func resourceSetTroubles(set *resourceSet) []trouble {
	if set == nil {
		return nil
	}
	// v1beta2 keeps the API server's words in the deprecated conditions only.
	for _, c := range slices.Concat(set.Status.Deprecated.V1Beta1.Conditions, set.Status.Conditions) {
		if c.Type == "ResourcesApplied" && c.Status == string(metav1.ConditionFalse) {
			t := refusal(describe("ClusterResourceSet", set), "the cluster rejected its payload", c.Message)
			t.Remedy = "Correct the workspace_pod or its patch."
			return []trouble{t}
		}
	}
	return nil
}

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
	var repaired time.Time
	err := s.await(ctx, s.watcher, "the agent's pod to run", func() (outlook, error) {
		// vcluster deletes a claim some time after it finds the host's copy gone.
		if time.Since(repaired) > briefly && slices.ContainsFunc(s.spec.Volumes, func(v workspace.Volume) bool { return views.claims.Get(v.Name) == nil }) {
			repaired = time.Now()
			if err := s.applyVolumes(ctx); err != nil {
				return outlook{}, err
			}
			return outlook{}, s.replace(ctx, s.inner.Client, s.render.Agents()...)
		}
		return s.lookAtAgents(ctx, views, lookout), s.rememberVolumes(ctx, views.claims)
	})
	if err == nil && len(s.spec.Pods) > 0 {
		s.report.Infof("The agent's pod is running")
	}
	return err
}

func (s *starter) lookAtAgents(ctx context.Context, views agentViews, lookout lookout) outlook {
	now := outlook{done: true}
	all, events := views.pods.All(), views.events.All()
	current := map[*corev1.Pod]bool{}
	for _, wanted := range s.spec.Pods {
		running, found := false, false
		for _, pod := range all {
			if pod.DeletionTimestamp == nil && wanted.Made(pod) {
				current[pod], found = true, true
				if lookout.runs(ctx, pod, events) {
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
		if !current[pod] && len(pod.OwnerReferences) > 0 && !hasEnded(pod) {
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
