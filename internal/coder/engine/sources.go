package engine

import (
	"context"
	"errors"

	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/source/gitops"
)

// fetchManifests fills in the manifests that come from git, before anything is written.
func (b *build) fetchManifests(ctx context.Context) error {
	for i := range b.spec.Manifests {
		if b.spec.Manifests[i].Git == nil {
			continue
		}
		span := report.Span{Stage: "apply", Action: "fetch", Source: "git", Resource: "manifests"}
		if err := b.report.Time(span, func() error { return b.fetchManifest(ctx, i) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *build) fetchManifest(ctx context.Context, index int) error {
	manifest := &b.spec.Manifests[index]
	git := manifest.Git
	b.report.Infof("Fetching %s for %s", git.URL, manifest.Address)
	commit, objects, err := gitops.Fetch(ctx, *git)
	if err == nil {
		git.Commit = commit
		b.report.Infof("%s is at commit %s", manifest.Address, commit)
		err = b.spec.Fill(index, objects, b.identity().Layout)
	}
	last, applied := b.record().Sources[manifest.Address]
	failure := &report.Failure{Cause: report.Template, Object: manifest.Address, Err: err, Remedy: "Correct the repository, or the git block."}
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, gitops.ErrUnavailable) && applied:
		b.report.Warnf("%s: %v. The workspace starts with what it has, from commit %s.", manifest.Address, err, last.Commit)
		manifest.Unavailable = true
		return nil
	case errors.Is(err, gitops.ErrUnavailable):
		failure.Cause, failure.Remedy = report.Unreachable, "Check the git block's url and token, and that the provisioner can reach the server."
	}
	failure.Reason = err.Error()
	return failure
}
