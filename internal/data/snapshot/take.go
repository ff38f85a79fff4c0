package snapshot

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// Summary describes an archive that has been written.
type Summary struct {
	// Secrets says that it holds Secrets.
	Secrets bool
	// Incomplete says that it lacks objects of the owner's that were chosen. Warnings have named them.
	Incomplete bool
}

// Snapshot writes an archive of the chosen objects and files.
func (c Cluster) Snapshot(ctx context.Context, choice Choice, to io.Writer) (Summary, error) {
	if err := c.Recover(ctx); err != nil {
		return Summary{}, err
	}
	header, objects, err := c.choose(ctx, choice)
	if err != nil {
		return Summary{}, err
	}
	secrets := slices.ContainsFunc(objects, func(object *kube.Object) bool { return is(object, kube.Secrets) })
	return Summary{Secrets: secrets, Incomplete: len(header.Missing) > 0}, c.write(ctx, header, objects, to)
}

// choose reads the cluster, and says what it leaves out.
func (c Cluster) choose(ctx context.Context, choice Choice) (Header, []*kube.Object, error) {
	header := Header{Created: time.Now().UTC().Truncate(time.Second), Workspace: c.Workspace, WorkspaceID: c.WorkspaceID, Namespace: c.InnerNamespace(), Exclude: choice.Exclude}
	all, unread, err := c.list(ctx, choice)
	if err != nil {
		return header, nil, err
	}
	made := makersOf(all, c.Kind)
	claims := slices.DeleteFunc(slices.Clone(all), func(o *kube.Object) bool {
		return !is(o, kube.Claims) || text(o, "spec", "volumeName") == "" || made.isDerived(o) || hasEnded(o)
	})
	if err := choice.check(all, claims); err != nil {
		return header, nil, err
	}
	for _, claim := range claims {
		if !choice.hasFiles(claim) {
			continue
		}
		if text(claim, "spec", "volumeMode") == string(corev1.PersistentVolumeBlock) {
			return header, nil, fmt.Errorf("%s is a block device, and has no files; choose the other claims with --claim", kube.KeyOf(claim))
		}
		header.Claims = append(header.Claims, plainClaim(claim))
	}
	selected := selectObjects(all, made, choice, c.Token)
	header.Missing, header.Passwords = slices.Concat(unread, selected.missing), passwordsOf(header.Claims, all, made)
	selected.tell(c.Report)
	for _, missing := range header.Missing {
		c.Report.Warnf("The snapshot lacks %s.", missing)
	}
	return header, selected.taken, nil
}

func (c Cluster) write(ctx context.Context, header Header, objects []*kube.Object, to io.Writer) error {
	archive, err := newWriter(to, header)
	if err != nil {
		return err
	}
	if err := archive.add(objectsPart, func(part io.Writer) error { return writeObjects(part, objects) }); err != nil {
		return err
	}
	return c.withVolumes(ctx, kube.KeysOf(header.Claims), true, func(paused *pause, volumes []transfer.Volume) error {
		for i, volume := range volumes {
			_, inUse := paused.open[volume.Claim]
			if err := archive.add(filesPart(header.Claims[i]), func(part io.Writer) error { return c.readFiles(ctx, volume, inUse, header.Exclude, part) }); err != nil {
				return err
			}
		}
		if err := paused.checkStillPaused(ctx); err != nil {
			return err
		}
		return archive.finish()
	})
}

const progressEvery = 3 * time.Second

// readFiles writes those of one claim.
func (c Cluster) readFiles(ctx context.Context, volume transfer.Volume, inUse bool, exclude transfer.Patterns, to io.Writer) error {
	progress := &transfer.Progress{Report: c.Report, What: "Reading " + volume.Name(), Every: progressEvery}
	index, err := volume.Read(ctx, io.MultiWriter(to, progress), exclude, inUse)
	if err != nil {
		return err
	}
	c.Report.Infof("Read %s: %s", volume.Name(), filesOf(index).describe())
	return nil
}
