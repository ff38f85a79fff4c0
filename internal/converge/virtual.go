package converge

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// virtual is a vcluster. controlplane.go brings it up, and sleep.go puts it to rest.
type virtual struct{ *Workspace }

func (v virtual) survey(ctx context.Context, s *starter) (err error) {
	s.findCoderServices(ctx)
	if err := s.surveyClusterAPI(ctx); err != nil {
		return err
	}
	if _, err := v.client.Discover(ctx, v.vclusterKey().GroupVersionKind); err != nil {
		return err
	}
	if expose := s.spec.Cluster.Expose; expose != nil && expose.Type == workspace.TLSRoute {
		route := schema.GroupKind{Group: workspace.GatewayGroup, Kind: "TLSRoute"}
		s.render.Site.TLSRouteVersion, err = v.client.FirstServed(ctx, route, "v1", "v1alpha3", "v1alpha2")
	}
	return err
}

func (virtual) bringUp(s *starter) []step {
	return []step{
		{"apply", "cluster", s.applyVCluster},
		{"wait", "helm release", s.awaitRelease},
		{"wait", "control plane", s.bringUpControlPlane},
	}
}

func (v virtual) reach(ctx context.Context) (*innerCluster, error) {
	live, err := readAll(ctx, v.client, []kube.Key{pods.key(v.namespace, controlPlanePod), v.loginKey()})
	if err != nil {
		return nil, err
	}
	pod, podErr := kube.As[corev1.Pod](live[0])
	login, loginErr := kube.As[corev1.Secret](live[1])
	if err := errors.Join(podErr, loginErr); err != nil {
		return nil, err
	}
	if !isReady(pod) {
		return nil, errNotRunning
	}
	return v.connectVirtual(ctx, login)
}

func (v virtual) claims(ctx context.Context, _ *innerCluster) (heldClaims, error) {
	objects, err := listClaims(ctx, v.client, v.namespace)
	return claimsOnHost(objects), err
}

func (v virtual) rest(ctx context.Context, onStop workspace.OnStop, unreached error) error {
	switch {
	case unreached == nil && onStop == workspace.Keep:
		v.report.Infof("The agent has ended, and the cluster keeps running")
		return nil
	case unreached != nil && !errors.Is(unreached, errNotRunning):
		v.report.Warnf("The workspace's cluster did not stop its agent and revoke its kubeconfig, so it is put to sleep as it is. The next start revokes the kubeconfig. %v", explain(unreached))
	}
	return v.step("stop", "control plane", func() error { return v.sleep(ctx) })
}

func (v virtual) destroy(ctx context.Context) error {
	// Cluster API deletes the VCluster, but only one that it has taken up.
	if err := v.removeClusterObject(ctx); err != nil {
		return err
	}
	if err := v.removeAndAwait(ctx, v.vclusterKey(), v.owns); err != nil && !errors.Is(err, kube.ErrNotServed) {
		return err
	}
	// Helm's uninstall normally has done this.
	if err := v.endAllPods(ctx); err != nil {
		return err
	}
	left, err := v.claims(ctx, nil)
	if err != nil {
		return err
	}
	for _, claim := range left {
		if err := v.removeAndAwait(ctx, claims.key(v.namespace, claim.object.Name), always); err != nil {
			return err
		}
	}
	return v.remove(ctx, v.client, v.owns, v.loginKey())
}

func (v virtual) inspect(ctx context.Context) (State, []trouble, error) {
	object, err := kube.Get[vcluster](ctx, v.client, v.vclusterKey())
	switch {
	case err != nil || object == nil:
		return Absent, nil, err
	case object.DeletionTimestamp != nil:
		return Deleting, finalizerTroubles(workspace.VClusterKind, object, ""), nil
	case object.failure() != "":
		return Failed, []trouble{helmTrouble(object, "")}, nil
	}
	set, err := kube.Get[appsv1.StatefulSet](ctx, v.client, v.statefulSetKey())
	switch {
	case err != nil || set == nil:
		return Starting, []trouble{idleControllers(v.vclusterKey(), object)}, err
	case set.Spec.Replicas != nil && *set.Spec.Replicas == 0:
		return Asleep, nil, nil
	}
	all, podsErr := kube.List[corev1.Pod](ctx, v.client, pods.key(v.namespace, ""), "")
	stored, claimsErr := kube.List[corev1.PersistentVolumeClaim](ctx, v.client, claims.key(v.namespace, ""), "")
	happened, eventsErr := kube.List[corev1.Event](ctx, v.client, events.key(v.namespace, ""), "")

	var troubles []trouble
	for _, claim := range stored {
		troubles = append(troubles, claimTroubles(claim, happened)...)
	}
	for _, pod := range all {
		// The owner's own pods are the owner's business.
		if !isReady(pod) && (isControlPlane(pod) || pod.Labels[workspace.LabelPod] != "") {
			troubles = append(troubles, podTroubles(pod, happened, "")...)
		}
	}
	state := Running
	if !slices.ContainsFunc(all, func(pod *corev1.Pod) bool { return isControlPlane(pod) && isReady(pod) }) {
		state, troubles = Starting, append(troubles, statefulSetTroubles(set, happened)...)
	}
	return state, troubles, errors.Join(podsErr, claimsErr, eventsErr)
}
