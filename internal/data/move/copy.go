// Package move brings the files of a workspace from the PVCs that Terraform made into the volumes of its new cluster.
package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// mover is one start's part of a move.
type mover struct {
	*cluster.Handle
	madeAnew map[string]bool
}

// Copy copies the old claims into the volumes, if a move is pending. Nothing else uses those yet. madeAnew holds the volumes whose claim this start has made.
func Copy(ctx context.Context, h *cluster.Handle, madeAnew map[string]bool) error {
	s := mover{h, madeAnew}
	if !s.Store.Record.Move.Pending() {
		return nil
	}
	if s.Spec.Move == nil {
		return &report.Failure{
			Cause: report.State, Object: "The move from Terraform", Reason: "it has not finished, and the workspace's state no longer holds Terraform's",
			Remedy: "Push the state of an earlier build, with `coder state pull --build N` and `coder state push`.",
		}
	}
	timeout := s.Spec.Cluster.MoveTimeout
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := s.Report.Step("copy", "claims", func() error { return s.copyClaims(bounded) })
	switch {
	case err != nil && ctx.Err() == nil && bounded.Err() != nil:
		return &report.Failure{
			Cause: report.Timeout, Object: "The move from Terraform", Reason: fmt.Sprintf("it has not finished after %s (%v)", timeout, err),
			Remedy: "Start the workspace again, which keeps the finished copies, or raise the timeout in the from_terraform block.",
		}
	case err != nil:
		return err
	}
	if err := s.changeMove(ctx, func(move *spec.Move) { move.Done = true }); err != nil {
		return err
	}
	// This gives no command, since the log stays, and the way back makes the claims the live ones again.
	for _, claim := range s.Store.Record.Move.Claims {
		s.Report.Infof("Terraform's claim %s/%s is kept as it was, for the way back. `provisionerd gc` gives the command that frees it, as long as nothing can use it.", claim.Namespace, claim.Name)
	}
	return nil
}

func (s mover) changeMove(ctx context.Context, change func(*spec.Move)) error {
	return s.Store.Update(ctx, func(stored *record.Record) {
		move := *stored.Move
		move.Claims = slices.Clone(move.Claims)
		change(&move)
		stored.Move = &move
	})
}

// sites returns where the old claims are read, and where the volumes are written.
func (s mover) sites() (old, own transfer.Site) {
	old = transfer.Site{Client: s.Client, Report: s.Report, WorkspaceID: s.Build.WorkspaceID}
	if len(s.Spec.Pods) > 0 {
		old.Image, old.Like = s.Spec.Pods[0].Container().Image, s.Render.WithAssignedUser(s.Spec.Pods[0]).Spec
		s.Spec.Cluster.Placement.Place(&old.Like)
	}
	old.Image = cmp.Or(s.Spec.Cluster.MoveImage, old.Image)
	own = old
	own.Client = s.Inner.Client
	for _, pod := range s.Spec.Pods {
		own.Users = append(own.Users, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.Build.Resolve(pod.Namespace)}, Spec: pod.Template.Spec})
	}
	var keys []kube.Key
	for _, volume := range s.Spec.Volumes {
		keys = append(keys, claims.Key(s.Build.Layout, volume))
	}
	own.Users = append(own.Users, transfer.UsersIn(s.Spec.ManifestObjects(spec.TargetCluster), keys)...)
	return old, own
}

// withSharedPullSecrets gives a pod in the management cluster the operator's pull secrets of its namespace.
// The template's pods do not name those, since vcluster adds them to what it syncs.
func withSharedPullSecrets(pod corev1.PodSpec, shared []spec.Shared, namespace string) corev1.PodSpec {
	pod.ImagePullSecrets = slices.Clone(pod.ImagePullSecrets)
	for _, secret := range shared {
		if ref := (corev1.LocalObjectReference{Name: secret.Name}); secret.Namespace == namespace && !slices.Contains(pod.ImagePullSecrets, ref) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, ref)
		}
	}
	return pod
}

// copyClaims mounts all volumes before it copies into the first, so that those of one pod are bound in one zone.
func (s mover) copyClaims(ctx context.Context) (err error) {
	var pending []int
	var mounts []transfer.Mount
	for i, claim := range s.Store.Record.Move.Claims {
		// A verified copy counts only while its volume still has it.
		if _, recorded := s.Store.Record.Volume(claim.Volume); !claim.Copied || !recorded || s.madeAnew[claim.Volume] {
			volume, _ := spec.FindVolume(s.Spec.Volumes, claim.Volume)
			pending, mounts = append(pending, i), append(mounts, transfer.Mount{Claim: claims.Key(s.Build.Layout, volume)})
		}
	}
	if len(pending) == 0 {
		return nil
	}
	if err := s.changeMove(ctx, func(move *spec.Move) {
		for _, i := range pending {
			move.Claims[i].Copied = false
		}
	}); err != nil {
		return err
	}
	if err := s.Store.Fence(ctx); err != nil {
		return err
	}
	old, own := s.sites()
	// This also ends the copy of an older build that was only paused.
	for _, mount := range mounts {
		if err := own.Clear(ctx, mount.Claim.Namespace); err != nil {
			return err
		}
	}
	defer func() {
		for _, mount := range mounts {
			err = s.removePods(ctx, own, mount.Claim.Namespace, err)
		}
	}()
	targets, err := own.Open(ctx, mounts...)
	if err != nil {
		return err
	}
	for n, i := range pending {
		claim := s.Store.Record.Move.Claims[i]
		if err := s.copyClaim(ctx, old, oldKey(claim), targets[n]); err != nil {
			return err
		}
		volume, _ := spec.FindVolume(s.Spec.Volumes, claim.Volume)
		if err := s.Store.Update(ctx, func(stored *record.Record) { stored.SetVolume(volume) }); err != nil {
			return err
		}
		if err := s.changeMove(ctx, func(move *spec.Move) { move.Claims[i].Copied = true }); err != nil {
			return err
		}
	}
	return nil
}

// removePods ends a copy's pods however the copy has ended, and returns the error to report.
func (s mover) removePods(ctx context.Context, site transfer.Site, namespace string, copyErr error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), await.Long)
	defer cancel()
	// The pods are a newer build's if there is one.
	if err := s.Store.Fence(ctx); err != nil {
		return err
	}
	return cmp.Or(copyErr, site.Remove(ctx, namespace))
}

func (s mover) copyClaim(ctx context.Context, old transfer.Site, from kube.Key, target transfer.Volume) (err error) {
	live, err := kube.Get[corev1.PersistentVolumeClaim](ctx, s.Client, from)
	if err != nil {
		return err
	}
	if live != nil && live.Spec.VolumeName == "" {
		s.Report.Infof("%s has never had storage, so there is nothing to copy", from)
		return nil
	}
	if err := s.Store.Fence(ctx); err != nil {
		return err
	}
	if err := errors.Join(old.Remove(ctx, from.Namespace), s.awaitUnused(ctx, from)); err != nil {
		return err
	}
	defer func() { err = s.removePods(ctx, old, from.Namespace, err) }()
	old.Like = withSharedPullSecrets(old.Like, s.Spec.Cluster.SharedPullSecrets, from.Namespace)
	source, err := old.Open(ctx, transfer.Mount{Claim: from, ReadOnly: true})
	if err != nil {
		return err
	}
	// A build that was paused until the move was over must not empty the volume now.
	if err := s.Store.Fence(ctx); err != nil {
		return err
	}
	return explainCopy(transfer.Copy(ctx, source[0], target), target.Claim)
}

func explainCopy(err error, target kube.Key) error {
	if full, ok := errors.AsType[*transfer.NoRoomError](err); ok {
		return &report.Failure{
			Cause: report.Storage, Object: target.String(), Remedy: "Make the volume larger, and start the workspace again.",
			Reason: fmt.Sprintf("it has room for %s, and the old claim's files take %s", transfer.Size(full.Room), transfer.Size(full.Size)),
		}
	}
	differs, ok := errors.AsType[*transfer.DiffersError](err)
	if !ok {
		return err
	}
	remedy := "See that nothing writes to the old claim, that the new storage keeps modes, and that the image has find, stat and sha256sum. Then start the workspace again."
	if differs.Path != "" {
		remedy = "Give the volume a storage class that keeps them. To move without them, name an image with BusyBox's tar in the from_terraform block."
	}
	return &report.Failure{Cause: report.Data, Object: target.String(), Reason: differs.Error(), Remedy: remedy}
}
