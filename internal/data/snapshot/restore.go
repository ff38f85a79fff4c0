package snapshot

import (
	"context"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// Restore carries out the plan, and reads the archive again for its files. The files
// come before the objects, so that no workload starts on an empty claim.
func (p *Plan) Restore(ctx context.Context, from io.ReadSeeker) error {
	if err := p.createClaims(ctx); err != nil {
		return err
	}
	c := p.cluster
	c.restoring = p
	err := c.withVolumes(ctx, p.claimKeys(), false, func(paused *pause, volumes []transfer.Volume) error {
		if err := p.noteBegun(ctx); err != nil {
			return err
		}
		if err := p.restoreFiles(ctx, from, paused, volumes); err != nil {
			return err
		}
		if err := p.restoreObjects(ctx, paused); err != nil {
			return err
		}
		return p.noteFinished(ctx)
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
		// A snapshot would take the empty claim for the owner's.
		if err := p.noteBegun(ctx); err != nil {
			return err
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
