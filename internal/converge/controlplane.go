package converge

import (
	"context"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

const (
	controlPlanePod = workspace.ClusterName + "-0"

	controlPlaneImageAdvice = "Check kubernetes_version, the chart's version, registry_mirror and image_pull_secret in the template."
)

func controlPlaneSelector() string { return labels.FormatLabels(workspace.ControlPlaneLabels()) }

func (w *Workspace) vclusterKey() kube.Key { return vclusters.key(w.namespace, workspace.ClusterName) }

func (w *Workspace) statefulSetKey() kube.Key {
	return statefulSets.key(w.namespace, workspace.ClusterName)
}

func (w *Workspace) etcdKey() kube.Key { return statefulSets.key(w.namespace, workspace.EtcdName) }

func (s *starter) applyVCluster(ctx context.Context) error {
	if err := s.inspectCluster(ctx); err != nil {
		return err
	}
	wanted := s.spec.Cluster.VCluster.ControlPlane()
	if s.fresh = s.before == nil; s.fresh {
		s.report.Infof("Creating a vcluster with Kubernetes %s (chart %s %s)", wanted.KubernetesVersion, wanted.Chart.Name, wanted.Chart.Version)
	} else {
		s.report.Infof("Starting the vcluster with Kubernetes %s", wanted.KubernetesVersion)
	}
	// A version that has run stays on record until its successor has, so that a
	// failed upgrade can be taken back.
	if err := s.remember(ctx, func(record *workspace.Record) {
		if s.fresh {
			s.beginCluster(record)
		}
		if s.fresh || !record.Ran() {
			record.ControlPlane = &wanted
		}
		record.Endpoint = s.render.Endpoint()
	}); err != nil {
		return err
	}
	return s.applyToHost(ctx, s.render.ClusterObjects()...)
}

// inspectCluster deals with what earlier builds and accidents have left.
func (s *starter) inspectCluster(ctx context.Context) error {
	live, err := readAll(ctx, s.client, []kube.Key{s.vclusterKey(), s.clusterKey(s.render.Site.ClusterAPIVersion)})
	if err != nil {
		return err
	}
	if s.before, err = kube.As[vcluster](live[0]); err != nil {
		return err
	}
	if err := s.await(ctx, s.watcher, "the API server's list of volumes", func() (outlook, error) { return outlook{done: true}, nil }); err != nil {
		return err
	}
	held := claimsOnHost(s.hostClaims.All())
	deleting := slices.ContainsFunc(live, func(o *kube.Object) bool { return o != nil && o.GetDeletionTimestamp() != nil })
	// A StatefulSet's claim cannot be corrected, only made again. One that never had a volume holds nothing.
	unbound := held.where(func(c heldClaim) bool { return !c.isWorkload() && c.object.Spec.VolumeName == "" })
	neverStarted := s.before != nil && !s.record.Ran() && len(unbound) > 0 &&
		s.before.Spec.HelmRelease.Values != s.render.HelmValues() && len(held.withData().where(heldClaim.isWorkload)) == 0
	if deleting || neverStarted {
		if lost := held.withData(); deleting && len(lost) > 0 {
			s.report.Warnf("The cluster is being deleted, and with it the claims %s. It is made anew, empty.", lost)
		}
		s.before = nil
		return s.removeCluster(ctx)
	}
	s.held = held
	store := s.spec.Cluster.VCluster.Values.StoreOwner()
	if err := checkStore(held, store, s.namespace); err != nil {
		return err
	}
	if s.record.Ran() && storeLost(held, store) {
		s.report.Warnf("The control plane's volume was deleted outside Coder, and the cluster's objects are lost. It starts empty.")
	}
	return nil
}

// awaitRelease waits until the provider has run Helm. A wake needs no run.
func (s *starter) awaitRelease(ctx context.Context) error {
	key := s.vclusterKey()
	view := kube.Watch[vcluster](s.watcher, s.client, key, "")
	defer view.Stop()
	began := time.Now()
	return s.await(ctx, s.watcher, "the vcluster provider to install the chart", func() (outlook, error) {
		switch v := view.Get(key.Name); {
		case v.deployed():
			return outlook{done: true}, nil
		case v.failure() != "":
			return outlook{troubles: []trouble{helmTrouble(v, s.before.failure())}}, nil
		case time.Since(began) > awhile:
			return outlook{troubles: []trouble{idleControllers(key, v)}}, nil
		}
		return outlook{}, nil
	})
}

func idleControllers(key kube.Key, v *vcluster) trouble {
	if v != nil && len(v.OwnerReferences) == 0 {
		return newTrouble(report.Blocked, key.String(), "Cluster API has not taken it up",
			"The operator should check that Cluster API's controller runs; `provisionerd doctor` does.", forever)
	}
	return newTrouble(report.Blocked, key.String(), "the vcluster provider has not acted on it",
		"The operator should check that the provider's controller runs; `provisionerd doctor` does.", forever)
}

// wakeControlPlane scales the control plane up and connects to it. It says whether that was running already.
func (s *starter) wakeControlPlane(ctx context.Context) (wasRunning bool, err error) {
	key, values := s.statefulSetKey(), s.spec.Cluster.VCluster.Values
	if replicas := values.EtcdReplicas(); replicas > 0 {
		if err := s.scale(ctx, s.client, replicas, s.etcdKey()); err != nil {
			return false, err
		}
	}
	if err := s.scale(ctx, s.client, values.Replicas(), key); err != nil {
		return false, err
	}
	sets := kube.Watch[appsv1.StatefulSet](s.watcher, s.client, key, "")
	logins := kube.Watch[corev1.Secret](s.watcher, s.client, s.loginKey(), "")
	s.hostPods = kube.Watch[corev1.Pod](s.watcher, s.client, pods.key(s.namespace, ""), controlPlaneSelector())
	defer sets.Stop()
	defer logins.Stop()
	defer s.hostPods.Stop()
	var tried, nudged time.Time
	var refused []trouble
	wasRunning = true
	err = s.await(ctx, s.watcher, "the cluster's API server", func() (outlook, error) {
		if now, err := s.lookAtControlPlane(ctx, sets.Get(key.Name)); err != nil || !now.done {
			wasRunning = false
			return now, err
		}
		if time.Since(tried) < tick/2 {
			return outlook{troubles: refused}, nil
		}
		tried = time.Now()
		inner, err := s.connectVirtual(ctx, logins.Get(workspace.KubeconfigSecret))
		if err == nil {
			s.inner, inner.server.Server = inner, s.render.Endpoint()
			return outlook{done: true}, nil
		}
		refused = []trouble{connectTrouble(s.namespace, err)}
		if time.Since(nudged) >= time.Second {
			nudged = time.Now()
			s.nudgeProvider(ctx)
		}
		return outlook{troubles: refused}, nil
	})
	if err != nil {
		return false, err
	}
	s.report.Infof("The cluster's API server is ready")
	return wasRunning, s.remember(ctx, func(record *workspace.Record) {
		ran := s.spec.Cluster.VCluster.ControlPlane()
		ran.Ran = true
		record.ControlPlane = &ran
	})
}

// nudgeProvider saves the 5 s until the provider looks again by itself. A nudge
// that fails costs no more than that.
func (s *starter) nudgeProvider(ctx context.Context) {
	nudge := &kube.Object{}
	nudge.SetAnnotations(map[string]string{workspace.AnnotationNudge: strconv.FormatInt(time.Now().UnixMilli(), 10)})
	_, _ = s.client.Patch(ctx, s.vclusterKey(), nudge, metav1.PatchOptions{})
}

// lookAtControlPlane is done when the first pod is ready, in the StatefulSet's newest form.
func (s *starter) lookAtControlPlane(ctx context.Context, set *appsv1.StatefulSet) (outlook, error) {
	if set == nil {
		return outlook{troubles: []trouble{newTrouble(report.Helm, s.statefulSetKey().String(), "the Helm release has no such object",
			"If it was deleted, change the vcluster block's values so that Helm runs again. A chart other than vcluster's must make one.", awhile)}}, nil
	}
	if set.Status.ObservedGeneration < set.Generation && len(statefulSetTroubles(set, s.hostEvents.All())) == 0 {
		return outlook{}, nil
	}
	var now outlook
	for _, claim := range claimsOnHost(s.hostClaims.All()) {
		if !claim.isWorkload() {
			now.troubles = append(now.troubles, claimTroubles(claim.object, s.hostEvents.All())...)
		}
	}
	switch pod := s.hostPods.Get(controlPlanePod); {
	case pod == nil:
		now.troubles = append(now.troubles, statefulSetTroubles(set, s.hostEvents.All())...)
	case pod.DeletionTimestamp != nil || set.Status.ObservedGeneration < set.Generation:
	case pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision:
		if !isReady(pod) {
			// A StatefulSet waits for ever for a broken pod before it replaces it.
			return now, s.remove(ctx, s.client, func(live metav1.Object) bool { return live.GetUID() == pod.UID }, pods.key(s.namespace, pod.Name))
		}
	case isReady(pod):
		now.done = true
	default:
		now.troubles = append(now.troubles, podTroubles(pod, s.hostEvents.All(), controlPlaneImageAdvice)...)
	}
	return now, nil
}

func isReady(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
