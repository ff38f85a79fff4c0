package converge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

func (s *starter) applyManifests(ctx context.Context) error {
	objects := s.spec.ManifestObjects(workspace.TargetCluster)
	if len(objects) > 0 {
		s.report.Infof("Applying the manifests (%d objects)", len(objects))
	}
	var spared []workspace.Ref
	for _, object := range s.render.Confinement() {
		spared = append(spared, workspace.RefTo(workspace.TargetCluster, object))
	}
	for _, manifest := range s.spec.Manifests {
		for _, tracked := range s.record.Sources[manifest.Address].Objects {
			if manifest.Unavailable {
				spared = append(spared, tracked.Ref)
			}
		}
	}
	// The owner's changes can make any object fail, and only the owner can undo them, from inside.
	run := &manifestRun{starter: s, to: s.inner.Client, target: workspace.TargetCluster, lenient: s.record.Started().Completed}
	if err := run.sync(ctx, objects, spared); err != nil {
		return err
	}
	return s.rememberSources(ctx, run.skipped)
}

// rememberSources records the commits that were applied, and how their objects then stood.
func (s *starter) rememberSources(ctx context.Context, skipped map[kube.Key]bool) error {
	sources := map[string]workspace.Applied{}
	for _, manifest := range s.spec.Manifests {
		switch {
		case manifest.Unavailable:
			sources[manifest.Address] = s.record.Sources[manifest.Address]
		case manifest.Git != nil:
			applied := workspace.Applied{Source: manifest.Git.Source}
			var keys []kube.Key
			for _, object := range manifest.Placed() {
				if key := kube.KeyOf(object); skipped[key] {
					// Listed all the same, so that it is not pruned while the repository is down.
					applied.Objects = append(applied.Objects, workspace.Tracked{Ref: workspace.RefTo(workspace.TargetCluster, object)})
				} else {
					keys = append(keys, key)
				}
			}
			live, err := readAll(ctx, s.inner.Client, keys)
			if err != nil {
				return err
			}
			for _, object := range live {
				if object != nil {
					applied.Objects = append(applied.Objects, workspace.Track(object, kube.FieldManager))
				}
			}
			sources[manifest.Address] = applied
		}
	}
	return s.remember(ctx, func(record *workspace.Record) { record.Sources = sources })
}

// manifestRun applies and prunes the objects of one target.
type manifestRun struct {
	*starter
	// to is the target's API server.
	to     *kube.Client
	target workspace.Target
	// lenient makes the start go on without the objects that fail.
	lenient bool
	// skipped holds those objects.
	skipped map[kube.Key]bool
}

// failedObject is an object that could not be applied or, if object is nil, pruned.
type failedObject struct {
	key    kube.Key
	object *kube.Object
	err    error
}

// sync applies a target's objects, and prunes those that it had before and that are not spared.
func (m *manifestRun) sync(ctx context.Context, objects []*kube.Object, spared []workspace.Ref) error {
	work := ctx
	if deadline, ok := ctx.Deadline(); ok && m.lenient {
		// However slowly objects fail, time must be left for the agent.
		var cancel context.CancelFunc
		work, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	failed := m.applyAll(work, objects)
	if err := m.settle(ctx, failed, "applied"); err != nil {
		return err
	}
	for _, object := range objects {
		spared = append(spared, workspace.RefTo(m.target, object))
	}
	for _, f := range failed {
		// It may have failed before it was known whether its kind has a namespace.
		clusterWide := workspace.RefTo(m.target, f.object)
		clusterWide.Namespace = ""
		spared = append(spared, clusterWide)
	}
	if m.lenient {
		work = kube.WithoutServerRetries(work)
	}
	gone, failed := m.prune(work, spared)
	if err := m.settle(ctx, failed, "deleted"); err != nil {
		return err
	}
	return m.remember(ctx, func(record *workspace.Record) {
		record.Inventory = slices.DeleteFunc(record.Inventory, func(ref workspace.Ref) bool { return gone[ref] })
	})
}

// settle fails the start for objects that failed, or notes that it goes on without them.
func (m *manifestRun) settle(ctx context.Context, failed []failedObject, verb string) error {
	for _, f := range failed {
		outOfTime := errors.Is(f.err, context.DeadlineExceeded)
		if !m.lenient || ctx.Err() != nil || !isRefusal(f.err) && !outOfTime {
			return f.err
		}
	}
	if m.skipped == nil {
		m.skipped = map[kube.Key]bool{}
	}
	for _, f := range failed {
		m.skipped[f.key] = true
		failure, ok := errors.AsType[*report.Failure](explain(f.err))
		if !ok {
			failure = &report.Failure{Reason: f.err.Error()}
		}
		remedy := "Undo what was changed in the cluster or correct the template, then restart the workspace."
		if failure.Cause == report.Foreign {
			remedy = cmp.Or(failure.Remedy, remedy)
		}
		m.unapplied(f.key.String()+" was not "+verb, failure.Reason, remedy)
	}
	return nil
}

// isRefusal says that an error concerns one object, and not the connection or the build.
func isRefusal(err error) bool {
	cause := report.CauseOf(err)
	return isStatus(err) || errors.Is(err, kube.ErrNotServed) || cause == report.Foreign || cause == report.Template || cause == report.Blocked
}
