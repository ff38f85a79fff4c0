// Package transfer reads and writes the files of a claim, as a tar stream, through a pod
// that mounts only that claim. Snapshots, restores and moves from Terraform all use it.
package transfer

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/spec"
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
	// Like is a pod that can run there. The transfer's pods get its tolerations, node selector and pull secrets.
	Like corev1.PodSpec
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

// pod is root, to read every file and to give each its owner. It can write nowhere but to
// its claim, and has no token. It has no fsGroup, with which the kubelet would change the files.
func (s Site) pod(mount Mount) *kube.Object {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: mount.Claim.Namespace, Name: "provisionerd-transfer-" + strings.ToLower(rand.Text()[:8]), Labels: map[string]string{Label: s.WorkspaceID},
			// A sidecar would make the container ambiguous.
			Annotations: map[string]string{"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"},
		},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(1)),
			Tolerations: s.Like.Tolerations, NodeSelector: s.Like.NodeSelector, ImagePullSecrets: s.Like.ImagePullSecrets,
			Containers: []corev1.Container{{
				Name: "transfer", Image: s.Image, ImagePullPolicy: corev1.PullIfNotPresent, WorkingDir: "/",
				// A pod that a killed transfer has left ends after two days.
				Command:   []string{"sh", "-c", "trap exit TERM; sleep 172800 & wait"},
				Resources: corev1.ResourceRequirements{Requests: spec.Resources("cpu", "10m", "memory", "32Mi"), Limits: spec.Resources("memory", "512Mi")},
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD"}},
				},
				VolumeMounts: []corev1.VolumeMount{{Name: "volume", MountPath: "/volume", ReadOnly: mount.ReadOnly}},
			}},
			Volumes: []corev1.Volume{{Name: "volume", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: mount.Claim.Name},
			}}},
		},
	}
	if mount.Node != "" {
		pod.Spec.NodeSelector = nil
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{mount.Node}},
			}}},
		}}}
	}
	return kube.FromTyped("v1", "Pod", pod)
}

// Start makes a pod for a mount, and does not wait for it. [Volume.Close] ends it, also after an error.
func (s Site) Start(ctx context.Context, mount Mount) (Volume, error) {
	pod := s.pod(mount)
	_, err := kube.Put(ctx, s.Client, pod)
	if kube.IsConflict(err) {
		err = nil // The write was sent again.
	}
	return Volume{Claim: mount.Claim, client: s.Client, pod: kube.KeyOf(pod)}, err
}

// takeOrStart takes a pod that was started ahead, unless another transfer has ended it since.
func (s Site) takeOrStart(ctx context.Context, mount Mount) (Volume, error) {
	if i := slices.IndexFunc(s.Ahead, func(volume Volume) bool { return volume.Claim == mount.Claim }); i >= 0 {
		pod, err := kube.Get[corev1.Pod](ctx, s.Client, s.Ahead[i].pod)
		if err != nil || pod != nil && pod.DeletionTimestamp == nil && !kube.HasEnded(pod) {
			return s.Ahead[i], err
		}
	}
	return s.Start(ctx, mount)
}

// Open has a pod for each mount, and returns when all run. [Site.Remove] ends them, also after an error.
func (s Site) Open(ctx context.Context, mounts ...Mount) ([]Volume, error) {
	volumes, err := kube.InParallel(ctx, mounts, s.takeOrStart)
	if err != nil {
		return nil, err
	}
	for _, volume := range volumes {
		if err := s.awaitRunning(ctx, volume); err != nil {
			return nil, err
		}
	}
	return volumes, nil
}

func (s Site) awaitRunning(ctx context.Context, volume Volume) error {
	watcher := kube.NewWatcher(ctx)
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
