package converge

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// definitionLag is how long an API server may take to serve a new CRD.
const definitionLag = 30 * time.Second

const definitionKind = "CustomResourceDefinition"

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
	if err := s.sync(ctx, s.inner.Client, workspace.TargetCluster, objects, spared); err != nil {
		return err
	}
	return s.rememberSources(ctx)
}

// rememberSources records the commits that were applied, and how their objects then stood.
func (s *starter) rememberSources(ctx context.Context) error {
	sources := map[string]workspace.Applied{}
	for _, manifest := range s.spec.Manifests {
		switch {
		case manifest.Unavailable:
			sources[manifest.Address] = s.record.Sources[manifest.Address]
		case manifest.Git != nil:
			live, err := readAll(ctx, s.inner.Client, keysOf(manifest.Placed()))
			if err != nil {
				return err
			}
			applied := workspace.Applied{Source: manifest.Git.Source}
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

// sync applies a target's objects, and prunes those that it had before and that are not spared.
func (s *starter) sync(ctx context.Context, client *kube.Client, target workspace.Target, objects []*kube.Object, spared []workspace.Ref) error {
	var first, rest []*kube.Object
	for _, object := range objects {
		if kind := object.GetKind(); kind == definitionKind || kind == namespaces.name {
			first = append(first, object)
		} else {
			rest = append(rest, object)
		}
	}
	for _, group := range [][]*kube.Object{first, rest} {
		for _, object := range group {
			if err := s.scope(ctx, client, target, object, first); err != nil {
				return err
			}
		}
		if err := s.applyInventoried(ctx, client, target, group); err != nil {
			return err
		}
	}
	for _, object := range objects {
		spared = append(spared, workspace.RefTo(target, object))
	}
	return s.prune(ctx, client, target, spared)
}

// scope takes the namespace from an object that has no use for one. It waits
// for a kind that one of the definitions brings.
func (s *starter) scope(ctx context.Context, client *kube.Client, target workspace.Target, object *kube.Object, definitions []*kube.Object) error {
	kind := object.GroupVersionKind()
	for began, backoff := time.Now(), kube.Backoff(); ; {
		resource, err := client.Discover(ctx, kind)
		if errors.Is(err, kube.ErrNotServed) && workspace.Defines(definitions, kind) && time.Since(began) < definitionLag {
			err = kube.Pause(ctx, backoff())
			if err == nil {
				continue
			}
		}
		switch {
		case err != nil || resource.Namespaced:
			return err
		case target == workspace.TargetHost || s.build.Kind.Confined():
			return &report.Failure{
				Cause: report.Template, Object: kind.Kind + " " + object.GetName(),
				Reason: "this kind has no namespace, and this manifest cannot leave the workspace's own",
				Remedy: "Remove it from the template.",
			}
		}
		object.SetNamespace("")
		return nil
	}
}

// applyInventoried records objects before it applies them, so that no crash
// leaves one that pruning does not know.
func (s *starter) applyInventoried(ctx context.Context, client *kube.Client, target workspace.Target, objects []*kube.Object) error {
	var added []*kube.Object
	for _, object := range objects {
		if !s.record.Lists(workspace.RefTo(target, object)) {
			added = append(added, object)
		}
	}
	live, err := readAll(ctx, client, keysOf(added))
	if err != nil {
		return err
	}
	for _, object := range live {
		if object != nil && (target == workspace.TargetHost || !isShared(object)) {
			if err := s.checkOwn(kube.KeyOf(object), object); err != nil {
				return err
			}
		}
	}
	if err := s.remember(ctx, func(record *workspace.Record) {
		for _, object := range objects {
			record.List(workspace.RefTo(target, object))
		}
	}); err != nil {
		return err
	}
	if target == workspace.TargetHost {
		return s.applyToHost(ctx, objects...)
	}
	// An owner who took the label off a listed object must not block the start.
	return s.apply(ctx, client, objects, nil)
}

// isShared says that a manifest may add to an object that it did not make.
func isShared(object *kube.Object) bool {
	return object.GetKind() == namespaces.name || object.GetKind() == accounts.name && object.GetName() == "default"
}

// holdsData says that deleting an object may destroy what the template cannot make again.
func holdsData(kind string) bool {
	return slices.Contains([]string{claims.name, "PersistentVolume", namespaces.name, definitionKind}, kind)
}

func (s *starter) prune(ctx context.Context, client *kube.Client, target workspace.Target, spared []workspace.Ref) error {
	wanted := map[workspace.Ref]bool{}
	for _, ref := range spared {
		wanted[ref.Identity()] = true
	}
	left := func(ref workspace.Ref) bool { return ref.Target == target && !wanted[ref.Identity()] }
	for _, ref := range slices.Backward(s.record.Inventory) {
		if !left(ref) {
			continue
		}
		key := keyOfRef(ref)
		if holdsData(ref.Kind) {
			s.report.Warnf("%s is no longer in the template. It is kept, since it may hold data.", key)
			continue
		}
		s.report.Infof("Deleting %s, which is no longer in the template", key)
		if err := s.remove(ctx, client, s.owns, key); err != nil && !errors.Is(err, kube.ErrNotServed) {
			return err
		}
	}
	return s.remember(ctx, func(record *workspace.Record) { record.Inventory = slices.DeleteFunc(record.Inventory, left) })
}
