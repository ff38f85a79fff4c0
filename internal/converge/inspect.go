package converge

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// State is how a workspace's cluster stands between builds.
type State string

// The states, which docs/operations.md describes.
const (
	Running  State = "running"
	Starting State = "starting"
	Asleep   State = "asleep"
	Failed   State = "failed"
	Absent   State = "absent"
	Deleting State = "deleting"
	Unknown  State = "unknown"
)

// Inspection is what the management cluster shows of a workspace.
type Inspection struct {
	State             State
	KubernetesVersion string
	Troubles          []string
}

// Inspect looks at a workspace's namespace, and changes nothing.
func Inspect(ctx context.Context, client *kube.Client, namespace *corev1.Namespace) Inspection {
	var seen Inspection
	var troubles []trouble
	if namespace.DeletionTimestamp != nil {
		seen.State, troubles = Deleting, namespaceTroubles(namespace)
	} else {
		w := &Workspace{client: client, namespace: namespace.Name}
		w.build.WorkspaceID = namespace.Labels[workspace.LabelWorkspaceID]
		record, _, recordErr := w.readRecord(ctx)
		if record.ControlPlane != nil {
			seen.KubernetesVersion = record.ControlPlane.KubernetesVersion
		}
		var err error
		if seen.State, troubles, err = w.inspect(ctx); err != nil {
			seen.State = Unknown
		} else {
			err = recordErr
		}
		if err != nil {
			seen.Troubles = append(seen.Troubles, explain(err).Error())
		}
	}
	for _, t := range troubles {
		seen.Troubles = append(seen.Troubles, t.Object+": "+t.Reason)
	}
	return seen
}

func (w *Workspace) inspect(ctx context.Context) (State, []trouble, error) {
	v, err := kube.Get[vcluster](ctx, w.client, w.vclusterKey())
	switch {
	case err != nil || v == nil:
		return Absent, nil, err
	case v.DeletionTimestamp != nil:
		return Deleting, finalizerTroubles(workspace.VClusterKind, v, ""), nil
	case v.failure() != "":
		return Failed, []trouble{helmTrouble(v, "")}, nil
	}
	set, err := kube.Get[appsv1.StatefulSet](ctx, w.client, w.statefulSetKey())
	switch {
	case err != nil || set == nil:
		return Starting, []trouble{idleControllers(w.vclusterKey(), v)}, err
	case set.Spec.Replicas != nil && *set.Spec.Replicas == 0:
		return Asleep, nil, nil
	}
	all, podsErr := kube.List[corev1.Pod](ctx, w.client, pods.key(w.namespace, ""), "")
	stored, claimsErr := kube.List[corev1.PersistentVolumeClaim](ctx, w.client, claims.key(w.namespace, ""), "")
	happened, eventsErr := kube.List[corev1.Event](ctx, w.client, events.key(w.namespace, ""), "")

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
