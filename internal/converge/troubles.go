package converge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

// How long to bear a trouble that will not heal. Even such a one may only be
// left over from before this build's change.
const (
	briefly = 5 * time.Second
	awhile  = 20 * time.Second
)

const (
	quotaAdvice    = "Ask for less, or raise quota in the workspace_cluster's isolation block."
	securityAdvice = `Remove what the policy refuses from the template, or set pod_security = "privileged" in the workspace_cluster's isolation block.`
	storageAdvice  = "Name a StorageClass that the management cluster has, or have the operator mark one as the default."
)

func newTrouble(cause report.Cause, object, reason, remedy string, patience time.Duration) trouble {
	return trouble{report.Failure{Cause: cause, Object: object, Reason: reason, Remedy: remedy}, patience}
}

func describe(kind string, object metav1.Object) string {
	if object.GetNamespace() == "" {
		return kind + " " + object.GetName()
	}
	return kind + " " + object.GetNamespace() + "/" + object.GetName()
}

func containsAny(text string, parts ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// podTroubles says why a pod does not run. imageAdvice tells where its image is set.
func podTroubles(pod *corev1.Pod, all []*corev1.Event, imageAdvice string) []trouble {
	object := describe("Pod", pod)
	var troubles []trouble
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			troubles = append(troubles, newTrouble(report.Scheduling, object, c.Reason+": "+c.Message,
				"Add a node that fits, or lower the pod's requests or loosen its placement in the template.", forever))
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if t, ok := containerTrouble(object, status, latest(all, pod, "Failed"), imageAdvice); ok {
			troubles = append(troubles, t)
		}
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		troubles = append(troubles, newTrouble(report.Scheduling, object, pod.Status.Reason+": "+pod.Status.Message, "Check the node that it was given to.", forever))
	}
	if len(troubles) > 0 {
		return troubles
	}
	if event := latest(all, pod, "SyncError"); event != nil && pod.Spec.NodeName == "" {
		return []trouble{refusal(object, event.Reason, event.Message)}
	}
	if event := latest(all, pod, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"); event != nil && pod.Status.Phase == corev1.PodPending {
		return []trouble{newTrouble(report.Storage, object, event.Reason+": "+event.Message, "Check the pod's volumes and its node.", forever)}
	}
	return nil
}

// crashes is the number of restarts that makes a crash loop.
const crashes = 2

func containerTrouble(object string, status corev1.ContainerStatus, failed *corev1.Event, imageAdvice string) (trouble, bool) {
	if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit != nil && status.State.Running == nil &&
		(exit.ExitCode != 0 || status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff") {
		patience := forever
		if status.RestartCount >= crashes || exit.Reason == "StartError" {
			patience = 0
		}
		reason := fmt.Sprintf("CrashLoopBackOff: container %s exits with code %d (%s) %s", status.Name, exit.ExitCode, exit.Reason, exit.Message)
		remedy := "Read its log with kubectl logs --previous, and correct its image or settings in the template."
		if exit.Reason == "OOMKilled" {
			remedy = "Raise its memory limit in the template."
		}
		return newTrouble(report.Crash, object, reason, remedy, patience), true
	}
	waiting := status.State.Waiting
	if waiting == nil {
		return trouble{}, false
	}
	reason := waiting.Reason + ": " + waiting.Message
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		// Before Kubernetes 1.32 the back-off's message drops the registry's answer.
		if failed != nil && waiting.Reason == "ImagePullBackOff" && !strings.Contains(waiting.Message, "ErrImagePull") {
			reason += ": " + failed.Message
		}
		return newTrouble(report.Image, object, reason, imageAdvice, pullPatience(reason)), true
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		return newTrouble(report.Crash, object, reason, "Correct the container's settings in the template.", awhile), true
	}
	return trouble{}, false
}

// pullPatience tells a registry's refusal from one that is slow or down.
func pullPatience(reason string) time.Duration {
	switch {
	case containsAny(reason, "invalidimagename", "errimageneverpull", "not found", "manifest unknown", "no match for platform", "denied", "unauthorized", "403 forbidden"):
		return briefly
	case containsAny(reason, "no such host", "x509:"):
		return awhile
	}
	return forever
}

// refusal judges the message with which an API server turned down a controller.
func refusal(object, reason, message string) trouble {
	t := newTrouble(report.Rejected, object, reason+": "+message, "Correct the template, or the policy that refuses it.", forever)
	switch {
	case containsAny(message, "exceeded quota", "failed quota"):
		// A quota goes on counting a deleted pod for a moment.
		t.Cause, t.Remedy, t.patience = report.Quota, quotaAdvice, 2*briefly
	case containsAny(message, "podsecurity", "pod security"):
		t.Remedy, t.patience = securityAdvice, briefly
	case containsAny(message, "status unknown for quota", "serviceaccount"):
		// Both pass once a controller has caught up.
	case containsAny(message, "forbidden", "is invalid", "denied"):
		t.patience = 2 * briefly
	}
	return t
}

// claimTroubles says why a claim has no volume.
func claimTroubles(claim *corev1.PersistentVolumeClaim, all []*corev1.Event) []trouble {
	event := latest(all, claim, "ProvisioningFailed", "FailedBinding", "SyncError")
	if event == nil || claim.Spec.VolumeName != "" {
		return nil
	}
	object := describe("PersistentVolumeClaim", claim)
	if event.Reason == "SyncError" {
		return []trouble{refusal(object, event.Reason, event.Message)}
	}
	t := newTrouble(report.Storage, object, event.Reason+": "+event.Message, "Check the StorageClass and its provisioner.", forever)
	switch {
	case containsAny(event.Message, "storageclass.storage.k8s.io") && containsAny(event.Message, "not found"):
		t.Remedy, t.patience = storageAdvice, briefly
	case containsAny(event.Message, "no storage class is set") && claim.Spec.StorageClassName == nil:
		t.Remedy, t.patience = storageAdvice, awhile
	}
	return []trouble{t}
}

// statefulSetTroubles says why a StatefulSet has no pod.
func statefulSetTroubles(set *appsv1.StatefulSet, all []*corev1.Event) []trouble {
	if event := latest(all, set, "FailedCreate", "SuccessfulCreate"); event != nil && event.Reason == "FailedCreate" {
		return []trouble{refusal(describe("StatefulSet", set), event.Reason, event.Message)}
	}
	return nil
}

// deploymentTroubles says why a Deployment has no pod.
func deploymentTroubles(deployment *appsv1.Deployment) []trouble {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue || c.Reason == "ReplicaSetCreateError" {
			return []trouble{refusal(describe("Deployment", deployment), c.Reason, c.Message)}
		}
	}
	return nil
}

// helmTrouble judges a failed Helm run. earlier is the failure from before this build's change.
func helmTrouble(v *vcluster, earlier string) trouble {
	t := newTrouble(report.Helm, describe("VCluster", v), v.failure(), "Correct the chart or values in the template's vcluster block.", 0)
	switch {
	case containsAny(t.Reason, "dial tcp", "timeout", "deadline exceeded", "connection reset", "eof", "in progress", "too many requests", "service unavailable", "bad gateway"):
		t.Remedy, t.patience = "Check that the vcluster provider can reach the chart's repository.", awhile
	case t.Reason == earlier:
		// The provider may not have come round to the change yet.
		t.patience = awhile
	}
	return t
}

// finalizerTroubles says what holds up a deletion.
func finalizerTroubles(kind string, object metav1.Object, remedy string) []trouble {
	if object.GetDeletionTimestamp() == nil || len(object.GetFinalizers()) == 0 {
		return nil
	}
	reason := "its deletion waits for the finalizers " + strings.Join(object.GetFinalizers(), ", ")
	return []trouble{newTrouble(report.Blocked, describe(kind, object), reason, remedy, forever)}
}

// namespaceTroubles says what is left in a namespace that is being deleted.
func namespaceTroubles(namespace *corev1.Namespace) []trouble {
	const remedy = "Remove what remains, or mend the controller that owns its finalizer."
	var reasons []string
	for _, c := range namespace.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			reasons = append(reasons, c.Message)
		}
	}
	if len(reasons) == 0 {
		return finalizerTroubles("Namespace", namespace, remedy)
	}
	return []trouble{newTrouble(report.Blocked, describe("Namespace", namespace), strings.Join(reasons, "; "), remedy, forever)}
}

// latest returns an object's newest event with one of these reasons, or nil.
func latest(all []*corev1.Event, object metav1.Object, reasons ...string) *corev1.Event {
	when := func(e *corev1.Event) time.Time {
		if e.Series != nil {
			return e.Series.LastObservedTime.Time
		}
		return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time)
	}
	var newest *corev1.Event
	for _, event := range all {
		if event.InvolvedObject.UID == object.GetUID() && slices.Contains(reasons, event.Reason) && (newest == nil || !when(event).Before(when(newest))) {
			newest = event
		}
	}
	return newest
}
