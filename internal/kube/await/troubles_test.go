package await

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

// explanation is the one trouble that a case expects. text is a part of its message, and is empty for no trouble.
type explanation struct {
	cause    report.Cause
	patience time.Duration
	text     string
}

func (e explanation) check(t *testing.T, troubles []Trouble) {
	t.Helper()
	if e.text == "" {
		require.Empty(t, troubles)
		return
	}
	require.Len(t, troubles, 1)
	require.Contains(t, troubles[0].Error(), e.text)
	require.Equal(t, e.cause, troubles[0].Cause)
	require.Equal(t, e.patience, troubles[0].Patience)
}

func subject() metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "coder", Name: "a", UID: "uid"} }

// events returns events about the subject from pairs of a reason and a message, a second apart.
func events(pairs ...string) (all []*corev1.Event) {
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, &corev1.Event{
			InvolvedObject: corev1.ObjectReference{UID: subject().UID}, Reason: pairs[i], Message: pairs[i+1], LastTimestamp: metav1.Unix(int64(i/2), 0),
		})
	}
	return all
}

func waiting(reason, message string) corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{
		Name: "dev", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}}}
}

func crashed(restarts, code int32, reason string) corev1.PodStatus {
	status := waiting("CrashLoopBackOff", "")
	status.ContainerStatuses[0].RestartCount = restarts
	status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason}
	return status
}

func TestWhyAPodDoesNotRun(t *testing.T) {
	t.Parallel()
	initExited := func(code int32) corev1.PodStatus {
		return corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{
			Name: "setup", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}},
		}}}
	}
	recovered := crashed(5, 1, "Error")
	recovered.ContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	unschedulable := corev1.PodStatus{Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "1 Insufficient cpu",
	}}}
	for name, c := range map[string]struct {
		status corev1.PodStatus
		node   string
		events []*corev1.Event
		want   explanation
	}{
		"being created": {status: waiting("ContainerCreating", "")},
		"no node fits":  {status: unschedulable, want: explanation{report.Scheduling, Forever, "Pod coder/a: Unschedulable: 1 Insufficient cpu"}},
		"evicted":       {status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"}, want: explanation{report.Scheduling, Forever, "Evicted"}},

		"no such image":     {status: waiting("ErrImagePull", "dev:1: not found"), want: explanation{report.Image, Short, "not found. Check the image."}},
		"a malformed image": {status: waiting("InvalidImageName", ""), want: explanation{report.Image, Short, "InvalidImageName"}},
		"no such registry":  {status: waiting("ErrImagePull", "no such host"), want: explanation{report.Image, Long, "no such host"}},
		"a slow registry":   {status: waiting("ErrImagePull", "i/o timeout"), want: explanation{report.Image, Forever, "i/o timeout"}},
		"the registry's answer is only in an event": {
			status: waiting("ImagePullBackOff", "Back-off pulling image"), events: events("Failed", "pull access denied"),
			want: explanation{report.Image, Short, "Back-off pulling image: pull access denied"},
		},

		"one crash":                 {status: crashed(1, 1, "Error"), want: explanation{report.Crash, Forever, "dev exits with code 1"}},
		"a crash loop":              {status: crashed(2, 1, "Error"), want: explanation{report.Crash, 0, "kubectl logs --previous"}},
		"a loop of clean exits":     {status: crashed(2, 0, "Completed"), want: explanation{report.Crash, 0, "exits with code 0"}},
		"no shell":                  {status: crashed(0, 128, "StartError"), want: explanation{report.Crash, 0, "StartError"}},
		"out of memory":             {status: crashed(2, 137, "OOMKilled"), want: explanation{report.Crash, 0, "Raise its memory limit"}},
		"running after crashes":     {status: recovered},
		"an init container is done": {status: initExited(0)},
		"an init container fails":   {status: initExited(3), want: explanation{report.Crash, Forever, "setup exits with code 3"}},
		"a missing Secret":          {status: waiting("CreateContainerConfigError", "no secret"), want: explanation{report.Crash, Long, "no secret"}},

		"refused by the host":        {events: events("SyncError", "exceeded quota: a"), want: explanation{report.Quota, 2 * Short, quotaAdvice}},
		"refused, and then accepted": {node: "node", events: events("SyncError", "exceeded quota: a")},
		"a volume does not mount": {
			status: waiting("ContainerCreating", ""), events: events("FailedMount", "timed out"), want: explanation{report.Storage, Forever, "FailedMount: timed out"},
		},
		"a volume mounted late": {status: corev1.PodStatus{Phase: corev1.PodRunning}, events: events("FailedMount", "timed out")},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{ObjectMeta: subject(), Spec: corev1.PodSpec{NodeName: c.node}, Status: c.status}
			c.want.check(t, PodTroubles(pod, c.events, "Check the image."))
		})
	}
}

func TestWhyAClaimHasNoVolume(t *testing.T) {
	t.Parallel()
	noClass := events("FailedBinding", "no persistent volumes available for this claim and no storage class is set")
	for name, c := range map[string]struct {
		spec   corev1.PersistentVolumeClaimSpec
		events []*corev1.Event
		want   explanation
	}{
		"waiting for its pod":   {events: events("WaitForFirstConsumer", "")},
		"no such class":         {events: events("ProvisioningFailed", `storageclass.storage.k8s.io "fast" not found`), want: explanation{report.Storage, Short, storageAdvice}},
		"no default class":      {events: noClass, want: explanation{report.Storage, Long, storageAdvice}},
		"no class on purpose":   {spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("")}, events: noClass, want: explanation{report.Storage, Forever, "FailedBinding"}},
		"a busy provisioner":    {events: events("ProvisioningFailed", "rate limited"), want: explanation{report.Storage, Forever, "PersistentVolumeClaim coder/a: ProvisioningFailed: rate limited"}},
		"refused by the host":   {events: events("SyncError", "exceeded quota: a"), want: explanation{report.Quota, 2 * Short, quotaAdvice}},
		"bound after a failure": {spec: corev1.PersistentVolumeClaimSpec{VolumeName: "volume"}, events: noClass},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.check(t, ClaimTroubles(&corev1.PersistentVolumeClaim{ObjectMeta: subject(), Spec: c.spec}, c.events))
		})
	}
}

func TestWhyAControllerHasNoPod(t *testing.T) {
	t.Parallel()
	for message, want := range map[string]explanation{
		"is forbidden: exceeded quota: a":                      {report.Quota, 2 * Short, quotaAdvice},
		"is forbidden: status unknown for quota: a":            {report.Rejected, Forever, "status unknown"},
		`is forbidden: violates PodSecurity "baseline:latest"`: {report.Rejected, Short, securityAdvice},
		`is forbidden: serviceaccount "a" not found`:           {report.Rejected, Forever, "serviceaccount"},
		`admission webhook "a" denied the request`:             {report.Rejected, 2 * Short, "the policy that refuses it"},
		"etcdserver: leader changed":                           {report.Rejected, Forever, "coder/a: FailedCreate: etcdserver"},
	} {
		t.Run(message, func(t *testing.T) {
			set := &appsv1.StatefulSet{ObjectMeta: subject()}
			want.check(t, StatefulSetTroubles(set, events("SuccessfulCreate", "", "FailedCreate", message)))
			require.Empty(t, StatefulSetTroubles(set, events("FailedCreate", message, "SuccessfulCreate", "")))

			deployment := &appsv1.Deployment{ObjectMeta: subject()}
			deployment.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionFalse}}
			require.Empty(t, DeploymentTroubles(deployment))
			deployment.Status.Conditions = append(deployment.Status.Conditions, appsv1.DeploymentCondition{
				Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: message,
			})
			want.check(t, DeploymentTroubles(deployment))
		})
	}
}

func TestWhyANamespaceIsStillThere(t *testing.T) {
	t.Parallel()
	deleted, finalizers := new(metav1.Now()), []string{"a.example.com", "b.example.com"}
	for name, c := range map[string]struct {
		deleted    *metav1.Time
		finalizers []string
		conditions []corev1.NamespaceCondition
		want       explanation
	}{
		"not deleted":        {finalizers: finalizers},
		"about to go":        {deleted: deleted},
		"its own finalizers": {deleted: deleted, finalizers: finalizers, want: explanation{report.Blocked, Forever, "Namespace a: its deletion waits for the finalizers a.example.com, b.example.com"}},
		"its content": {deleted: deleted, finalizers: finalizers, conditions: []corev1.NamespaceCondition{
			{Status: corev1.ConditionFalse, Message: "all is discovered"},
			{Status: corev1.ConditionTrue, Message: "pods remain"},
			{Status: corev1.ConditionTrue, Message: "finalizers remain"},
		}, want: explanation{report.Blocked, Forever, "Namespace a: pods remain; finalizers remain."}},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.check(t, NamespaceTroubles(&corev1.Namespace{
				ObjectMeta: metav1.ObjectMeta{Name: "a", DeletionTimestamp: c.deleted, Finalizers: c.finalizers},
				Status:     corev1.NamespaceStatus{Conditions: c.conditions},
			}))
		})
	}
}

func TestTheLatestEventIsOfThisVeryObject(t *testing.T) {
	t.Parallel()
	all := events("Failed", "repeated since", "Failed", "newer", "Pulled", "another reason", "Failed", "of a pod that had the name before")
	all[3].InvolvedObject.UID = "other"
	object := new(subject())
	require.Same(t, all[1], LatestEvent(all, object, "Failed"))
	all[0].Series = &corev1.EventSeries{LastObservedTime: metav1.NewMicroTime(time.Unix(60, 0))}
	require.Same(t, all[0], LatestEvent(all, object, "Failed"))
}
