package lifecycle

import (
	"context"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube/helmrelease"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// beginRelease records a release before it is installed, so that no crash leaves one that a later start does not know.
func (s *starter) beginRelease(ctx context.Context, wanted spec.Release) (task, error) {
	err := s.Store.Update(ctx, func(stored *record.Record) {
		stored.SetRelease(record.Release{ReleaseName: wanted.ReleaseName, Transient: wanted.Transient})
	})
	return task{wanted.Address, func(ctx context.Context) (installed spec.InstalledRelease, err error) {
		err = s.Report.Time(report.Span{Stage: "apply", Action: "install", Source: "helm", Resource: wanted.Address}, func() error {
			installed, err = helmrelease.Ensure(ctx, s.shared, s.inner, wanted)
			return err
		})
		return installed, err
	}}, err
}

// leavingReleases returns those that the template no longer has, the newest first.
func (s *starter) leavingReleases() (leaving []spec.ReleaseName) {
	for _, listed := range slices.Backward(s.Store.Record.Releases) {
		if !slices.ContainsFunc(s.Spec.Releases, func(wanted spec.Release) bool { return wanted.ReleaseName == listed.ReleaseName }) {
			leaving = append(leaving, listed.ReleaseName)
		}
	}
	return leaving
}

func (s *starter) uninstallReleases(ctx context.Context, names ...spec.ReleaseName) error {
	work, cancel := s.rollout.inventory.Budget(ctx)
	defer cancel()
	for _, name := range names {
		s.Report.Infof("Uninstalling %s, which is no longer in the template", name)
		if err := s.tolerate(ctx, "The removal of "+name.String(), s.uninstall(work, s.inner, name)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) uninstall(ctx context.Context, inner *cluster.Connection, name spec.ReleaseName) error {
	if err := helmrelease.Uninstall(ctx, w.shared, inner, name); err != nil {
		return err
	}
	return w.Store.Update(ctx, func(stored *record.Record) {
		stored.Releases = slices.DeleteFunc(stored.Releases, func(listed record.Release) bool { return listed.ReleaseName == name })
	})
}
