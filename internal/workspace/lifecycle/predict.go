package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// AssumeStopped changes the workspace's copy of its record as a stop that leaves this memory
// would change the stored one. After that, the workspace serves only for [Workspace.Predict].
func (w *Workspace) AssumeStopped(memory eval.Memory) {
	stored := &w.Store.Record
	stored.Memory = memory
	stored.Inventory = slices.DeleteFunc(slices.Clone(stored.Inventory), func(ref spec.Ref) bool { return slices.ContainsFunc(stored.Transient, ref.Matches) })
	stored.Releases = slices.DeleteFunc(slices.Clone(stored.Releases), func(release record.Release) bool { return release.Transient })
	if w.discarded = stored.Disposable != nil && *stored.Disposable; w.discarded {
		stored.ForgetCluster()
	}
}

// Predict returns what [Workspace.Start] would change, or its refusal, and logs its warnings.
// It only reads, and wakes no cluster. The workspace cannot be started afterwards.
func (w *Workspace) Predict(ctx context.Context, wanted *spec.Spec, renders *cluster.Renders) ([]report.Change, error) {
	s, err := w.newStarter(Request{Spec: wanted})
	if err != nil || !w.Build.Managed() {
		return nil, err
	}
	changes, err := s.predict(ctx, renders)
	return changes, await.Explain(err)
}

func (s *starter) predict(ctx context.Context, renders *cluster.Renders) ([]report.Change, error) {
	host := s.Inventory(spec.TargetHost, s.Client)
	if host.Vacant = !s.Build.Shared() && !s.Existed; host.Vacant {
		s.tellOfLostNamespace()
	}
	s.tellOfRecovery()
	found, err := s.cluster.Predict(ctx, &cluster.DryStart{Start: &s.begun, Discarded: s.discarded, Renders: renders})
	s.inner = found.Connection
	defer s.inner.Close()
	if err != nil {
		return nil, err
	}
	onHost, err := host.Predict(ctx, s.hostObjects(), nil)
	if err != nil {
		return nil, err
	}
	var client *kube.Client
	if s.inner != nil {
		client = s.inner.Client
		if _, err := s.readInnerNamespace(ctx); err != nil {
			return nil, err
		}
	}
	volumes, err := s.predictVolumes(found)
	if err != nil {
		return nil, err
	}
	inCluster, err := s.predictPruning(ctx, client)
	return slices.Concat(found.Changes, onHost, volumes, inCluster), err
}

func (s *starter) predictVolumes(found cluster.Prediction) (changes []report.Change, _ error) {
	add := func(action report.Action, volume spec.Volume, reason string) {
		changes = append(changes, report.Change{Action: action, Object: "volume " + volume.ID(), Reason: reason})
	}
	for _, volume := range s.Render.KeptVolumes() {
		if found.ClaimsUnknown || found.Claims.Find(s.Build.Resolve(volume.Namespace), volume.Name) != nil {
			add(report.Keep, volume, "it has left the template, and keeps its files")
		}
	}
	if found.ClaimsUnknown {
		return changes, nil
	}
	for _, volume := range s.Spec.Volumes {
		claim := found.Claims.Find(s.Build.Resolve(volume.Namespace), volume.Name)
		switch action, err := s.decideVolume(volume, volumeState{claim: claim, missingVolume: claims.MissingVolume(claim)}); action {
		case refuseClaim:
			return nil, err
		case createClaim, createWhenGone, replaceLost:
			add(report.Create, volume, "it starts empty, with "+volume.Size.String())
		case replaceClaim:
			add(report.Replace, volume, "it has no storage yet, and other settings than the template's")
		case growClaim, adoptClaim:
			if s.mustGrow(volume, claim) {
				add(report.Grow, volume, fmt.Sprintf("it goes from %s to %s, if its StorageClass allows that", claim.Spec.Resources.Requests.Storage(), &volume.Size))
			}
		case keepClaim, keepIfDefaultClass:
		}
	}
	return changes, nil
}
