package snapshot

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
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
	secrets, err := c.Take(ctx, choice, to)
	return Summary{Secrets: secrets}, err
}

// Take writes an archive of the chosen objects and files. It says whether that holds Secrets.
func (c Cluster) Take(ctx context.Context, choice Choice, to io.Writer) (secrets bool, _ error) {
	if err := c.recover(ctx); err != nil {
		return false, err
	}
	all, err := c.listAll(ctx)
	if err != nil {
		return false, err
	}
	objects, withheld := ownersObjects(all, c.Token, choice.Namespaces)
	claims := slices.DeleteFunc(slices.Clone(all), func(o *kube.Object) bool {
		return !is(o, kube.Claims) || text(o, "spec", "volumeName") == "" || isDerived(o)
	})
	if err := choice.check(all, claims); err != nil {
		return false, err
	}
	for _, object := range choice.objects(withheld) {
		c.Report.Warnf("%s holds a token of the workspace, and is left out.", kube.KeyOf(object))
	}
	objects = choice.objects(objects)
	header := Header{Created: time.Now().UTC().Truncate(time.Second), Workspace: c.Workspace, WorkspaceID: c.WorkspaceID, Namespace: c.InnerNamespace()}
	header.Exclude = choice.Exclude
	for _, claim := range claims {
		if !choice.hasFiles(claim) {
			continue
		}
		if text(claim, "spec", "volumeMode") == string(corev1.PersistentVolumeBlock) {
			return false, fmt.Errorf("%s is a block device, and has no files; choose the other claims with --claim", kube.KeyOf(claim))
		}
		header.Claims = append(header.Claims, plainClaim(claim))
	}

	archive, err := newWriter(to, header)
	if err != nil {
		return false, err
	}
	if err := archive.add(objectsPart, func(part io.Writer) error { return writeObjects(part, objects) }); err != nil {
		return false, err
	}
	c.Report.Infof("Read %s", english.Plural(len(objects), "object", ""))
	return slices.ContainsFunc(objects, func(o *kube.Object) bool { return is(o, kube.Secrets) }),
		c.withVolumes(ctx, kube.KeysOf(header.Claims), true, func(paused *pause, volumes []transfer.Volume) error {
			for i, volume := range volumes {
				_, inUse := paused.open[volume.Claim]
				if err := archive.add(filesPart(header.Claims[i]), func(part io.Writer) error { return c.readFiles(ctx, volume, inUse, choice.Exclude, part) }); err != nil {
					return err
				}
			}
			if err := paused.checkStillPaused(ctx); err != nil {
				return err
			}
			return archive.finish()
		})
}
