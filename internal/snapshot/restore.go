package snapshot

import (
	"context"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

// Restore carries out the plan, and reads the archive once more for its files. The files
// come before the objects, so that no workload starts on an empty claim.
func (p *Plan) Restore(ctx context.Context, from io.Reader) error {
	if err := p.createClaims(ctx); err != nil {
		return err
	}
	c := p.cluster
	err := c.withVolumes(ctx, p.claimKeys(), false, func(paused *pause, volumes []transfer.Volume) error {
		if err := p.restoreFiles(ctx, from, paused, volumes); err != nil {
			return err
		}
		return c.applyAll(ctx, p.objects, paused.forget)
	})
	if err == nil && len(p.homes) > 0 {
		c.Report.Infof("Programs that run in the workspace still have the old files open. To start them anew, run: coder restart %s", c.Workspace)
	}
	return err
}

// createClaims makes the missing ones, and their namespaces.
func (p *Plan) createClaims(ctx context.Context) error {
	for _, claim := range p.claims {
		if claim.exists {
			continue
		}
		missing := []*kube.Object{claim.object}
		if name := claim.object.GetNamespace(); p.cluster.scope() == "" {
			missing = slices.Insert(missing, 0, kube.FromTyped("v1", "Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		}
		for _, object := range missing {
			if _, err := kube.Put(ctx, p.cluster.Client, object); err != nil && !kube.IsConflict(err) {
				return err
			}
		}
	}
	return nil
}

// restoreFiles replaces no file until all have arrived, except in a volume that has no room for both.
func (p *Plan) restoreFiles(ctx context.Context, from io.Reader, paused *pause, volumes []transfer.Volume) error {
	tight := map[int]bool{}
	for i, claim := range p.claims {
		free, err := volumes[i].Free(ctx)
		if tight[i] = free < claim.size; err == nil && tight[i] {
			var used int64
			if used, err = volumes[i].Used(ctx); err == nil && free+used < claim.size {
				err = claim.tooLarge(free + used)
			}
		}
		if err != nil {
			return err
		}
	}
	if err := p.stage(ctx, from, volumes, tight); err != nil {
		return err
	}
	if err := paused.checkStillPaused(ctx); err != nil {
		return err
	}
	// Once the first volume has its new files, an interrupt must not leave the others with their old ones.
	for i, volume := range volumes {
		if err := volume.Commit(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		p.cluster.Report.Infof("Restored %s: %s", volume.Name(), p.claims[i].describe())
	}
	return nil
}

func (p *Plan) stage(ctx context.Context, from io.Reader, volumes []transfer.Volume, tight map[int]bool) error {
	if len(volumes) == 0 {
		return nil
	}
	archive, _, err := newReader(from)
	if err != nil {
		return err
	}
	skip := func(io.Reader) error { return nil }
	if err := archive.take(objectsPart, skip); err != nil {
		return damaged(err)
	}
	for index, stored := range p.archive.Claims {
		use := skip
		if i := slices.IndexFunc(p.claims, func(claim claimPlan) bool { return claim.index == index }); i >= 0 {
			use = func(part io.Reader) error { return p.stageOne(ctx, part, p.claims[i], volumes[i], tight[i]) }
		}
		if err := archive.take(filesPart(stored), use); err != nil {
			return err
		}
	}
	if err := archive.finish(); err != nil {
		return fmt.Errorf("the snapshot has changed while it was read: %w", err)
	}
	return nil
}

func (p *Plan) stageOne(ctx context.Context, part io.Reader, claim claimPlan, volume transfer.Volume, tight bool) error {
	if tight {
		p.cluster.Report.Infof("%s has no room for the old files beside the new, so the old ones go first", volume.Name())
		if err := volume.Empty(ctx); err != nil {
			return err
		}
	}
	progress := &transfer.Progress{Report: p.cluster.Report, What: "Writing " + volume.Name(), Every: progressEvery, Total: claim.packed}
	return volume.Stage(ctx, io.TeeReader(part, progress), transfer.TarGzip)
}
