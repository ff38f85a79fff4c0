package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/helmrelease"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// This file removes what has left the template from the workspace's cluster. Nothing tells which new object
// replaces which old one, so the old ones go only when all of the template is in place. The one exception
// is an old one that holds a name which its successor needs.

// prune uninstalls the releases and deletes the objects that have left the template, or says why it keeps them.
func (s *starter) prune(ctx context.Context) error {
	if s.isIncomplete() {
		s.tellOfUnpruned()
		return nil
	}
	if err := s.uninstallReleases(ctx, s.leavingReleases()...); err != nil {
		return err
	}
	return s.rollout.inventory.Prune(ctx, s.leavingObjects())
}

// isIncomplete says that the start has gone on without a part of the template.
func (s *starter) isIncomplete() bool {
	return len(s.rollout.inventory.Skipped)+len(s.rollout.failed) > 0 ||
		slices.ContainsFunc(s.Spec.Manifests, func(manifest spec.Manifest) bool { return manifest.Unavailable })
}

func (s *starter) leavingObjects() []spec.Ref {
	return s.rollout.inventory.Leaving(append(s.spared(), apply.PossibleRefs(spec.TargetCluster, s.Spec.ManifestObjects(spec.TargetCluster))...))
}

func (s *starter) tellOfUnpruned() {
	var kept []string
	for _, name := range s.leavingReleases() {
		kept = append(kept, name.String())
	}
	for _, ref := range s.leavingObjects() {
		if !apply.HoldsData(ref.Kind) {
			kept = append(kept, apply.KeyOfRef(ref).String())
		}
	}
	if len(kept) > report.MaxNamed {
		kept = append(kept[:report.MaxNamed], "and more")
	}
	if len(kept) > 0 {
		s.Report.Note("", "What has left the template is kept until a start has applied all of the template: "+strings.Join(kept, ", "), "")
	}
}

// predictPruning returns what [starter.prune] would delete and keep. client is nil if the cluster cannot be read.
func (s *starter) predictPruning(ctx context.Context, client *kube.Client) ([]report.Change, error) {
	s.rollout = newRollout(s.innerInventory(client))
	objects := s.Spec.ManifestObjects(spec.TargetCluster)
	if client != nil {
		// The start would make way for these, so they are not skipped.
		freed, _, err := s.heldByLeavingReleases(ctx)
		if err != nil {
			return nil, err
		}
		objects = slices.DeleteFunc(objects, func(object *kube.Object) bool { return slices.Contains(kube.KeysOf(freed), kube.KeyOf(object)) })
	}
	changes, err := s.rollout.inventory.Predict(ctx, objects, s.spared())
	for _, name := range s.leavingReleases() {
		change := report.Change{Action: report.Prune, Object: name.String(), Reason: "its claims are kept"}
		if s.isIncomplete() {
			change.Action, change.Reason = report.Keep, apply.Unpruned
		}
		changes = append(changes, change)
	}
	return changes, err
}

// heldByLeavingReleases returns the manifests' objects whose names belong to releases that have left the template,
// and those releases. It returns none if an uninstall would not free every such name.
func (s *starter) heldByLeavingReleases(ctx context.Context) (held []*kube.Object, holders []spec.ReleaseName, _ error) {
	leaving := s.leavingReleases()
	if len(leaving) == 0 {
		return nil, nil, nil
	}
	for _, object := range s.Spec.ManifestObjects(spec.TargetCluster) {
		if object.GetKind() == kube.Namespaces.Name() || s.Store.Record.Lists(spec.RefTo(spec.TargetCluster, object)) {
			continue
		}
		live, err := s.inner.Get(kube.WithoutServerRetries(ctx), kube.KeyOf(object))
		// The apply reports an object that cannot be read.
		if err != nil && !kube.IsStatus(err) && !errors.Is(err, kube.ErrNotServed) {
			return nil, nil, err
		}
		if live == nil || s.Build.Owns(live) {
			continue
		}
		i := slices.IndexFunc(leaving, func(name spec.ReleaseName) bool { return helmchart.InstalledBy(live, name.Namespace, name.Name) })
		if i < 0 || apply.HoldsData(object.GetKind()) {
			return nil, nil, nil
		}
		if held = append(held, object); !slices.Contains(holders, leaving[i]) {
			holders = append(holders, leaving[i])
		}
	}
	return held, holders, nil
}

// makeWayForObjects uninstalls the releases whose objects have become manifests, if the API server would accept those.
func (s *starter) makeWayForObjects(ctx context.Context) error {
	held, holders, err := s.heldByLeavingReleases(ctx)
	if err != nil || slices.ContainsFunc(held, func(object *kube.Object) bool { return s.rollout.inventory.Validate(ctx, object) != nil }) {
		return err
	}
	return s.uninstallReleases(ctx, holders...)
}

// makeWayForRelease frees a name that Helm has found taken by something that has left the template.
// It says whether to try the release again. wanted is nil for a step that is no release.
func (s *starter) makeWayForRelease(ctx context.Context, wanted *spec.Release, failure error) (again bool, _ error) {
	if wanted == nil || failure == nil {
		return false, nil
	}
	conflict, found := helmrelease.ConflictIn(failure, wanted.ReleaseName)
	holderLeaves := slices.Contains(s.leavingReleases(), conflict.Holder)
	switch {
	case !found:
		return false, nil
	case apply.HoldsData(conflict.Kind):
		if !holderLeaves && !slices.Contains(s.rollout.replaced, conflict.Holder) {
			return false, nil
		}
		err := s.handOver(ctx, conflict, wanted.ReleaseName)
		return err == nil, s.tolerate(ctx, wanted.Address, err)
	case s.isIncomplete():
		return false, nil
	case holderLeaves:
		s.rollout.replaced = append(s.rollout.replaced, conflict.Holder)
		err := s.uninstallReleases(ctx, conflict.Holder)
		return err == nil && !s.isIncomplete(), err
	}
	inTheWay := slices.DeleteFunc(s.leavingObjects(), func(ref spec.Ref) bool {
		return ref.Kind != conflict.Kind || ref.Namespace != conflict.Namespace || ref.Name != conflict.Name
	})
	err := s.rollout.inventory.Prune(ctx, inTheWay)
	return err == nil && len(inTheWay) > 0 && !s.isIncomplete(), err
}

// handOver gives a release an object that holds data, which its predecessor's uninstall keeps.
func (s *starter) handOver(ctx context.Context, conflict helmrelease.Conflict, to spec.ReleaseName) error {
	kind := kube.KindOf("v1", conflict.Kind)
	if conflict.Kind == "CustomResourceDefinition" {
		kind = kube.KindOf("apiextensions.k8s.io/v1", conflict.Kind)
	}
	key := kind.Key(conflict.Namespace, conflict.Name)
	s.Report.Infof("%s passes from %s to %s, with its data", key, conflict.Holder, to)
	annotations := map[string]any{"meta.helm.sh/release-name": to.Name, "meta.helm.sh/release-namespace": to.Namespace}
	return s.Write.Patch(ctx, s.inner.Client, map[string]any{"metadata": map[string]any{"annotations": annotations}}, key)
}
