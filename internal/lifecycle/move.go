package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/record"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/spec"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

// expectMove records a move before anything is made for it. It keeps the copies that an interrupted start has verified.
func expectMove(stored *record.Record, wanted *spec.Move) {
	if wanted == nil {
		return
	}
	move := spec.Move{Revision: wanted.Revision, Claims: slices.Clone(wanted.Claims)}
	for i, claim := range move.Claims {
		claim.Copied = true
		move.Claims[i].Copied = stored.Move != nil && stored.Move.Revision == move.Revision && slices.Contains(stored.Move.Claims, claim)
	}
	stored.Move = &move
}

// move copies the old claims into the volumes. Nothing else uses those yet.
func (s *starter) move(ctx context.Context) error {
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
	s.tellOfOldClaims(ctx)
	return nil
}

func (s *starter) changeMove(ctx context.Context, change func(*spec.Move)) error {
	return s.Store.Update(ctx, func(stored *record.Record) {
		move := *stored.Move
		move.Claims = slices.Clone(move.Claims)
		change(&move)
		stored.Move = &move
	})
}

func (s *starter) copyClaims(ctx context.Context) error {
	old := transfer.Site{Client: s.Client, Report: s.Report, WorkspaceID: s.Build.WorkspaceID}
	if len(s.Spec.Pods) > 0 {
		old.Image, old.Like = s.Spec.Pods[0].Container().Image, s.Spec.Pods[0].Template.Spec
	}
	old.Image = cmp.Or(s.Spec.Cluster.MoveImage, old.Image)
	own := old
	own.Client = s.inner.Client
	for i, claim := range s.Store.Record.Move.Claims {
		volume, _ := spec.FindVolume(s.Spec.Volumes, claim.Volume)
		// A verified copy counts only while its volume still has it.
		if _, recorded := s.Store.Record.Volume(claim.Volume); claim.Copied && recorded && !s.madeAnew[claim.Volume] {
			continue
		}
		if err := s.changeMove(ctx, func(move *spec.Move) { move.Claims[i].Copied = false }); err != nil {
			return err
		}
		if err := s.copyClaim(ctx, old, own, oldKey(claim), s.claimKey(volume)); err != nil {
			return err
		}
		if err := s.Store.Update(ctx, func(stored *record.Record) { stored.SetVolume(volume) }); err != nil {
			return err
		}
		if err := s.changeMove(ctx, func(move *spec.Move) { move.Claims[i].Copied = true }); err != nil {
			return err
		}
	}
	return nil
}

func (s *starter) copyClaim(ctx context.Context, old, own transfer.Site, from, to kube.Key) (err error) {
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
	// This also ends the copy of an older build that was only paused.
	if err := errors.Join(old.Remove(ctx, from.Namespace), own.Clear(ctx, to.Namespace), s.awaitUnused(ctx, from)); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), await.Long)
		defer cancel()
		// The pods are a newer build's if there is one.
		if fenced := s.Store.Fence(ctx); fenced != nil {
			err = fenced
			return
		}
		err = cmp.Or(err, old.Remove(ctx, from.Namespace), own.Remove(ctx, to.Namespace))
	}()
	source, err := old.Open(ctx, transfer.Mount{Claim: from, ReadOnly: true})
	if err != nil {
		return err
	}
	target, err := own.Open(ctx, transfer.Mount{Claim: to})
	if err != nil {
		return err
	}
	// A build that was paused until the move was over must not empty the volume now.
	if err := s.Store.Fence(ctx); err != nil {
		return err
	}
	return s.copyFiles(ctx, source[0], target[0])
}

func (s *starter) copyFiles(ctx context.Context, source, target transfer.Volume) error {
	size, err := source.Used(ctx)
	if err := cmp.Or(err, target.Empty(ctx)); err != nil {
		return err
	}
	switch free, err := target.Free(ctx); {
	case err != nil:
		return err
	case free < size:
		return &report.Failure{
			Cause: report.Storage, Object: target.Claim.String(), Remedy: "Make the volume larger, and start the workspace again.",
			Reason: fmt.Sprintf("it has room for %s, and the old claim's files take %s", transfer.Size(free), transfer.Size(size)),
		}
	}
	s.Report.Infof("Copying %s from the old claim %s", transfer.Size(size), source.Name())
	stream, feed := io.Pipe()
	progress := &transfer.Progress{Report: s.Report, What: "Copying " + source.Name(), Every: 10 * time.Second, Total: size}
	if _, err := kube.InParallel(ctx, []func(context.Context) error{
		func(ctx context.Context) error {
			_, err := source.Read(ctx, io.MultiWriter(feed, progress), transfer.Tar, false)
			feed.CloseWithError(err)
			return err
		},
		func(ctx context.Context) error {
			if err := target.Stage(ctx, stream, transfer.Tar); err != nil {
				stream.CloseWithError(err)
				return err
			}
			_, err := io.Copy(io.Discard, stream) // tar may end before the padding of its archive.
			return err
		},
	}, func(ctx context.Context, side func(context.Context) error) (struct{}, error) {
		return struct{}{}, side(ctx)
	}); err != nil {
		return err
	}
	if err := target.Commit(ctx); err != nil {
		return err
	}
	s.Report.Infof("Verifying the copy of %s", source.Name())
	digests, err := kube.InParallel(ctx, []transfer.Volume{source, target}, func(ctx context.Context, volume transfer.Volume) (string, error) { return volume.Digest(ctx) })
	if err == nil && (digests[0] == "" || digests[0] != digests[1]) {
		return &report.Failure{
			Cause: report.Data, Object: target.Claim.String(), Reason: "its files differ from the old claim's, or could not be compared",
			Remedy: "See that nothing writes to the old claim, that the new storage keeps owners and modes, and that the image has find, stat and sha256sum. Then start the workspace again.",
		}
	}
	return err
}
