package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"

	"github.com/coder-vcluster/provisionerd/e2e/internal/loop"
)

// provision gives a claim a folder, named for its UID.
func (n *Node) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.DeletionTimestamp != nil || claim.Spec.StorageClassName == nil || claim.Status.Capacity.Storage().Equal(*claim.Spec.Resources.Requests.Storage()) {
		return nil
	}
	volume := "pvc-" + string(claim.UID)
	if claim.Spec.VolumeName != "" && claim.Spec.VolumeName != volume {
		return nil // A claim that names a volume waits for that one.
	}
	if _, exists, _ := n.classes.GetStore().GetByKey(*claim.Spec.StorageClassName); !exists {
		n.events.Eventf(claim, corev1.EventTypeWarning, "ProvisioningFailed", "storageclass.storage.k8s.io %q not found", *claim.Spec.StorageClassName)
		return nil
	}
	if err := os.MkdirAll(n.path("volumes", claim.UID), 0o700); err != nil {
		return err
	}
	claims := n.client.CoreV1().PersistentVolumeClaims(claim.Namespace)
	claim = claim.DeepCopy()
	claim.Spec.VolumeName = volume
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "pv.kubernetes.io/bind-completed", "yes")
	claim, err := claims.Update(ctx, claim, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests}
	_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

func (n *Node) schedule(ctx context.Context, pod *corev1.Pod) error {
	pods := n.client.CoreV1().Pods(pod.Namespace)
	obstacle := n.obstacle(pod)
	if obstacle == "" {
		return pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: Name},
		}, metav1.CreateOptions{})
	}
	message := "0/1 nodes are available: " + obstacle + "."
	if len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Message == message {
		return nil
	}
	n.events.Event(pod, corev1.EventTypeWarning, "FailedScheduling", message)
	pod = pod.DeepCopy()
	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message, LastTransitionTime: metav1.Now(),
	}}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// obstacle says, in the scheduler's words, why a pod cannot run here.
func (n *Node) obstacle(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			switch claim := loop.Get[corev1.PersistentVolumeClaim](n.claims, pod.Namespace, source.ClaimName); {
			case claim == nil:
				return fmt.Sprintf("persistentvolumeclaim %q not found", source.ClaimName)
			case claim.DeletionTimestamp != nil:
				return fmt.Sprintf("persistentvolumeclaim %q is being deleted", source.ClaimName)
			case claim.Status.Phase != corev1.ClaimBound:
				return "pod has unbound immediate PersistentVolumeClaims"
			}
		}
	}
	node := cmp.Or(loop.Get[corev1.Node](n.nodes, "", Name), n.object)
	for _, taint := range node.Spec.Taints {
		// Nothing here lifts the taint that the API server gives a new node.
		if taint.Key != corev1.TaintNodeNotReady && !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, false) }) {
			return "1 node(s) had untolerated taint(s)"
		}
	}
	if !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) {
		return "1 node(s) didn't match Pod's node affinity/selector"
	}
	for _, container := range pod.Spec.Containers {
		for name, request := range container.Resources.Requests {
			if name != corev1.ResourceEphemeralStorage && request.Cmp(n.object.Status.Allocatable[name]) > 0 {
				return "1 Insufficient " + string(name)
			}
		}
	}
	return ""
}
