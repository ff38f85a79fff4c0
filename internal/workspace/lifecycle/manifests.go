package lifecycle

import (
	"context"

	"github.com/dustin/go-humanize/english"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// applyManifests applies all that does not depend on an agent. If that is all of the template, it then prunes.
func (s *starter) applyManifests(ctx context.Context) error {
	// The template's own pods and Services need the policies. The agents do not.
	if len(s.Spec.Manifests)+len(s.Spec.Releases) > 0 {
		if err := s.applyPolicies(ctx); err != nil {
			return err
		}
	}
	var together []*kube.Object
	for _, manifest := range s.Spec.Manifests {
		if manifest.Target == spec.TargetCluster && manifest.Order == nil {
			together = append(together, manifest.Placed()...)
		}
	}
	if len(together) > 0 {
		s.Report.Infof("Applying the manifests (%s)", english.Plural(len(together), "object", ""))
	}
	s.rollout = newRollout(s.innerInventory(s.inner.Client))
	if len(s.Spec.Manifests) > 0 {
		owner, err := s.AsOwner(ctx, s.inner)
		if err != nil {
			return err
		}
		s.rollout.inventory.Author = owner.Client
	}
	if err := s.makeWayForObjects(ctx); err != nil {
		return err
	}
	if err := s.rollout.inventory.Add(ctx, append(s.sharedObjects(), together...)); err != nil {
		return err
	}
	if err := s.applyInOrder(ctx, s.steps(false)); err != nil {
		return err
	}
	// What leaves may hold room or a volume that an agent needs, so it goes as early as it can.
	if len(s.steps(true)) == 0 {
		if err := s.prune(ctx); err != nil {
			return err
		}
	}
	return s.rememberSources(ctx, s.rollout.inventory.Skipped)
}

func (s *starter) innerInventory(client *kube.Client) *apply.Inventory {
	// The owner's changes can make any object fail, and only the owner can undo them, from inside.
	inventory := s.Inventory(spec.TargetCluster, client)
	inventory.Lenient = s.Store.Record.Started().Completed
	return inventory
}

// spared lists the objects in the cluster that no manifest has, and that are not to be pruned.
func (s *starter) spared() (spared []spec.Ref) {
	for _, object := range s.kind.InnerObjects(s.Render) {
		spared = append(spared, spec.RefTo(spec.TargetCluster, object))
	}
	for _, copied := range s.Spec.Shared {
		spared = append(spared, copied.Ref())
	}
	// A claim that went at each stop may since have become a volume.
	for _, volume := range s.Spec.Volumes {
		spared = append(spared, spec.RefTo(spec.TargetCluster, s.Render.Claim(volume)))
	}
	for _, manifest := range s.Spec.Manifests {
		for _, tracked := range s.Store.Record.Sources[manifest.Address].Objects {
			if manifest.Unavailable {
				spared = append(spared, tracked.Ref)
			}
		}
	}
	return spared
}

// rememberSources records the commits that were applied, and how their objects then stood.
func (s *starter) rememberSources(ctx context.Context, skipped map[kube.Key]bool) error {
	sources := map[string]record.Applied{}
	for _, manifest := range s.Spec.Manifests {
		switch {
		case manifest.Unavailable:
			sources[manifest.Address] = s.Store.Record.Sources[manifest.Address]
		case manifest.Git != nil:
			applied := record.Applied{Source: manifest.Git.Source, Usage: s.Spec.Cluster.Isolation.Defaults().OfObjects(manifest.Objects)}
			var keys []kube.Key
			for _, object := range manifest.Placed() {
				if key := kube.KeyOf(object); skipped[key] {
					// Listed all the same, so that it is not pruned while the repository is down.
					applied.Objects = append(applied.Objects, record.Tracked{Ref: spec.RefTo(spec.TargetCluster, object)})
				} else {
					keys = append(keys, key)
				}
			}
			live, err := kube.GetAll(ctx, s.inner.Client, keys)
			if err != nil {
				return err
			}
			for _, object := range live {
				if object != nil {
					applied.Objects = append(applied.Objects, record.Track(object, kube.FieldManager))
				}
			}
			sources[manifest.Address] = applied
		}
	}
	return s.Store.Update(ctx, func(stored *record.Record) { stored.Sources = sources })
}
