// Package transfer reads and writes the files of a claim, as a tar stream, through a pod
// that mounts nothing but claims. Snapshots, restores and moves from Terraform all use it.
package transfer

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Label marks what a transfer has made. Its value is the workspace's id.
const Label = "provisionerd/transfer"

// Site is a cluster in which one workspace's files are transferred.
type Site struct {
	Client      *kube.Client
	Report      *report.Reporter
	WorkspaceID string
	// Image needs sh, tar, gzip, find and the usual tools for files.
	Image string
	// Like is a pod that can run there and pull the image. The transfer's pods get its pull secrets, and its placement where a claim has no user.
	Like corev1.PodSpec
	// Users are the pods that use the claims, or are going to. The transfer's pods run where those can.
	Users []*corev1.Pod
	// Shared lists the claims that several nodes can mount at once.
	Shared []kube.Key
	// Ahead holds volumes whose pods [Site.Start] has made already.
	Ahead []Volume
}

// Mount says which claim a pod is to mount, and how.
type Mount struct {
	Claim    kube.Key
	ReadOnly bool
	// Node is set if another pod has the claim mounted there.
	Node string
}

func folderOf(mount int) string { return "volume-" + strconv.Itoa(mount) }

// pod runs as a user, who is root where the storage lets root read every file and give each its owner. It can write
// nowhere but to its claims, and has no token. It has no fsGroup, with which the kubelet would change the files.
func (s Site) pod(mounts []Mount, user owner, selinuxLevel string) *corev1.Pod {
	container := corev1.Container{
		Name: "transfer", Image: s.Image, ImagePullPolicy: corev1.PullIfNotPresent, WorkingDir: "/",
		// A pod that a killed transfer has left ends after two days.
		Command:   []string{"sh", "-c", "trap exit TERM; sleep 172800 & wait"},
		Resources: corev1.ResourceRequirements{Requests: spec.Resources("cpu", "10m", "memory", "32Mi"), Limits: spec.Resources("memory", "512Mi")},
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: &user.uid, RunAsGroup: &user.gid, ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"}},
		},
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: mounts[0].Claim.Namespace, Name: "provisionerd-transfer-" + strings.ToLower(rand.Text()[:8]), Labels: map[string]string{Label: s.WorkspaceID},
			// A sidecar would make the container ambiguous.
			Annotations: spec.Overlay(spec.StayAnnotations(), map[string]string{"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}),
		},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(1)),
			ImagePullSecrets: s.Like.ImagePullSecrets,
		},
	}
	for i, mount := range mounts {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: folderOf(i), MountPath: "/" + folderOf(i), ReadOnly: mount.ReadOnly})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: folderOf(i), VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: mount.Claim.Name},
		}})
	}
	pod.Spec.Containers = []corev1.Container{container}
	if selinuxLevel != "" {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Level: selinuxLevel}}
	}
	if spec.HasAssignedUser(s.Like) {
		// The platform gives all pods of the namespace one user, one fsGroup and one SELinux level, and refuses any other.
		own := pod.Spec.Containers[0].SecurityContext
		own.RunAsUser, own.RunAsGroup, own.Capabilities.Add = nil, nil, nil
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch)}
	}
	s.place(&pod.Spec, mounts)
	return pod
}

// start makes one pod, and returns its volumes also after an error.
func (s Site) start(ctx context.Context, mounts []Mount, user owner) (volumes []Volume, _ error) {
	pod := kube.FromTyped("v1", "Pod", s.pod(mounts, user, s.selinuxLevel(ctx, mounts, s.Client.Exec)))
	_, err := kube.Put(ctx, s.Client, pod)
	if kube.IsConflict(err) {
		err = nil // The write was sent again.
	}
	for i, mount := range mounts {
		volumes = append(volumes, Volume{
			Claim: mount.Claim, report: s.Report, pod: kube.KeyOf(pod), folder: folderOf(i), exec: s.exec,
			as: func(ctx context.Context, user owner) (Volume, error) {
				return s.openAs(ctx, mount, kube.KeyOf(pod), user)
			},
		})
	}
	return volumes, err
}

// checkEvery is how often a command's pod is looked at.
const checkEvery = 10 * time.Second

// exec runs a command, and gives it up if its pod ends. A command that is killed with input unread may never report its end.
func (s Site) exec(ctx context.Context, command kube.Command) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for kube.Pause(ctx, checkEvery) == nil {
			if pod, err := kube.Get[corev1.Pod](ctx, s.Client, command.Pod); err == nil && (pod == nil || kube.HasEnded(pod)) {
				cancel(fmt.Errorf("%s has ended meanwhile", command.Pod))
			}
		}
	}()
	return s.Client.Exec(ctx, command)
}

// openAs mounts a claim once more, beside the pod that has it.
func (s Site) openAs(ctx context.Context, mount Mount, beside kube.Key, user owner) (Volume, error) {
	first, err := kube.Get[corev1.Pod](ctx, s.Client, beside)
	if err != nil {
		return Volume{}, err
	}
	if first != nil {
		mount.Node = first.Spec.NodeName
	}
	volumes, err := s.start(ctx, []Mount{mount}, user)
	if err != nil {
		return Volume{}, err
	}
	return volumes[0], s.awaitRunning(ctx, volumes[0])
}

// Start makes the pods for some mounts, and does not wait for them. [Site.Close] ends them, also after an error.
func (s Site) Start(ctx context.Context, mounts ...Mount) ([]Volume, error) {
	started, err := kube.InParallel(ctx, s.groups(mounts), s.takeOrStart)
	return slices.Concat(started...), err
}

// Close deletes the pods of some volumes.
func (s Site) Close(ctx context.Context, volumes []Volume) error {
	for _, volume := range slices.CompactFunc(slices.Clone(volumes), func(a, b Volume) bool { return a.pod == b.pod }) {
		if err := s.Client.Delete(ctx, volume.pod, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func find(volumes []Volume, claim kube.Key) int {
	return slices.IndexFunc(volumes, func(volume Volume) bool { return volume.Claim == claim })
}

// takeOrStart takes a pod that was started ahead with all the mounts, unless another transfer has ended it since.
func (s Site) takeOrStart(ctx context.Context, mounts []Mount) ([]Volume, error) {
	var taken []Volume
	for _, mount := range mounts {
		if i := find(s.Ahead, mount.Claim); i >= 0 && (len(taken) == 0 || s.Ahead[i].pod == taken[0].pod) {
			taken = append(taken, s.Ahead[i])
		}
	}
	if len(taken) == len(mounts) {
		pod, err := kube.Get[corev1.Pod](ctx, s.Client, taken[0].pod)
		if err != nil || pod != nil && pod.DeletionTimestamp == nil && !kube.HasEnded(pod) {
			return taken, err
		}
	}
	return s.start(ctx, mounts, owner{})
}

// Open returns a volume for each mount, once all their pods run. [Site.Remove] ends them, also after an error.
func (s Site) Open(ctx context.Context, mounts ...Mount) (volumes []Volume, _ error) {
	started, err := s.Start(ctx, mounts...)
	if err != nil {
		return nil, err
	}
	for i, volume := range started {
		if i > 0 && volume.pod == started[i-1].pod {
			continue
		}
		if err := s.awaitRunning(ctx, volume); err != nil {
			return nil, err
		}
	}
	for _, mount := range mounts {
		volumes = append(volumes, started[find(started, mount.Claim)])
	}
	return volumes, nil
}

func (s Site) awaitRunning(ctx context.Context, volume Volume) error {
	// A pod that the cache lacks for a moment is borne like one that has ended.
	watcher := kube.NewWatcher(kube.FromCache(ctx))
	defer watcher.Stop()
	pods := kube.Watch[corev1.Pod](watcher, s.Client, volume.pod, "")
	events := kube.Watch[corev1.Event](watcher, s.Client, kube.Events.Key(volume.pod.Namespace, ""), "")
	return await.Until(ctx, s.Report, watcher, "a pod to mount "+volume.Name(), func() (await.Progress, error) {
		switch pod := pods.Get(volume.pod.Name); {
		case pod == nil || kube.HasEnded(pod):
			return await.Progress{Troubles: []await.Trouble{await.NewTrouble(report.Blocked, volume.pod.String(), "it ended before its work",
				"Its image, "+s.Image+", needs sh and sleep.", await.Short)}}, nil
		// The event comes up to a second before the status.
		case pod.Status.Phase == corev1.PodRunning || await.LatestEvent(events.All(), pod, "Started") != nil:
			return await.Progress{Done: true}, nil
		default:
			return await.Progress{Troubles: await.PodTroubles(pod, events.All(), "Check the image "+s.Image+".")}, nil
		}
	})
}

// Remove deletes the workspace's transfer pods in a namespace, or with "" in all.
func (s Site) Remove(ctx context.Context, namespace string) error {
	keys, err := kube.ListKeys(ctx, s.Client, kube.Pods.Key(namespace, ""), Label+"="+s.WorkspaceID)
	for _, key := range keys {
		if err := s.Client.Delete(ctx, key, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return err
}

// Clear is [Site.Remove], and waits until the pods have ended. What an interrupted transfer ran in them writes no more then.
func (s Site) Clear(ctx context.Context, namespace string) error {
	if err := s.Remove(ctx, namespace); err != nil {
		return err
	}
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	pods := kube.Watch[corev1.Pod](watcher, s.Client, kube.Pods.Key(namespace, ""), Label+"="+s.WorkspaceID)
	return await.Until(ctx, s.Report, watcher, "the pods of an earlier transfer to end", func() (await.Progress, error) {
		return await.Progress{Done: len(pods.All()) == 0}, nil
	})
}
