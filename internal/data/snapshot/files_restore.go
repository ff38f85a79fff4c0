package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// restoreFiles changes nothing until it knows that all files fit. It replaces none until all have arrived,
// except in a volume that has no room for both, which waits only for the others' files.
func (p *Plan) restoreFiles(ctx context.Context, from io.ReadSeeker, paused *pause, volumes []transfer.Volume) error {
	replacements, err := p.prepare(ctx, volumes)
	if err != nil {
		return err
	}
	committed := 0
	defer func() {
		for _, replacement := range replacements[committed:] {
			replacement.Discard(ctx)
		}
	}()
	if err := p.stageWhole(ctx, from, replacements); err != nil {
		return err
	}
	if err := p.stageInBatches(ctx, from, paused, replacements); err != nil {
		return err
	}
	if err := paused.checkStillPaused(ctx); err != nil {
		return err
	}
	// Once the first volume has its new files, an interrupt must not leave the others with their old ones.
	for i, replacement := range replacements {
		if err := replacement.Commit(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		committed++
		p.cluster.Report.Infof("Restored %s: %s", volumes[i].Name(), p.claims[i].describe())
	}
	return nil
}

func (p *Plan) prepare(ctx context.Context, volumes []transfer.Volume) (replacements []*transfer.Replacement, _ error) {
	pods, err := p.cluster.pods(kube.FromCache(ctx))
	if err != nil {
		return nil, err
	}
	for i, claim := range p.claims {
		keep := transfer.Mounted(pods, volumes[i].Claim)
		keep.Excluded = slices.Concat(claim.exclude, claim.logins)
		replacement, err := volumes[i].Prepare(ctx, claim.paths, keep)
		if full, ok := errors.AsType[*transfer.NoRoomError](err); ok {
			remedy := "make the claim larger, or choose less with --claim or --exclude"
			if full.Path != "" {
				remedy = "make the claim larger, delete that file first, or leave it as it is with --exclude"
			}
			return nil, fmt.Errorf("in the claim %s, %w; %s. Nothing was replaced", volumes[i].Name(), full, remedy)
		}
		if err != nil {
			return nil, err
		}
		replacements = append(replacements, replacement)
	}
	return replacements, nil
}

// stageWhole stages, in one reading, the files of the volumes that have room for them.
func (p *Plan) stageWhole(ctx context.Context, from io.ReadSeeker, replacements []*transfer.Replacement) error {
	readers := map[int]func(io.Reader) error{}
	for i, replacement := range replacements {
		if !replacement.IsTight() {
			readers[p.claims[i].index] = func(part io.Reader) error {
				return replacement.Stage(ctx, func(read func(io.Reader) error) error { return read(p.withProgress(part, p.claims[i])) })
			}
		}
	}
	return p.readParts(from, readers)
}

func (p *Plan) stageInBatches(ctx context.Context, from io.ReadSeeker, paused *pause, replacements []*transfer.Replacement) error {
	for i, replacement := range replacements {
		if !replacement.IsTight() {
			continue
		}
		if err := paused.checkStillPaused(ctx); err != nil {
			return err
		}
		claim := p.claims[i]
		p.cluster.Report.Infof("%s has no room for all new files beside the old ones, so they are replaced a few at a time", nameOf(claim.object))
		if err := replacement.Stage(ctx, func(read func(io.Reader) error) error {
			return p.readParts(from, map[int]func(io.Reader) error{claim.index: func(part io.Reader) error { return read(p.withProgress(part, claim)) }})
		}); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) withProgress(part io.Reader, claim claimPlan) io.Reader {
	return io.TeeReader(part, &transfer.Progress{Report: p.cluster.Report, What: "Writing " + nameOf(claim.object), Every: progressEvery, Total: claim.paths.Packed})
}

// readParts reads the whole archive, and hands the files of some claims, by their place in it, to their readers.
func (p *Plan) readParts(from io.ReadSeeker, readers map[int]func(io.Reader) error) error {
	if len(readers) == 0 {
		return nil
	}
	if _, err := from.Seek(0, io.SeekStart); err != nil {
		return err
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
		use, wanted := readers[index]
		if !wanted {
			use = skip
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
