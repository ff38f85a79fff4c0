package vcluster

import (
	"context"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Pool implements [cluster.Spare]. Any other chart or values would restart the control plane.
func (c *virtual) Pool(ctx context.Context, start *cluster.Start) (string, error) {
	s := &starter{virtual: c, Start: start}
	if err := s.surveyAPIs(ctx); err != nil {
		return "", err
	}
	if _, own := c.chosen.(builtIn); !own {
		return "", cluster.ErrNoSpares
	}
	// A spare that lacks a newer default is restarted with it when it is taken, which is still quicker than a new cluster.
	return spec.Digest([]string{s.Spec.Cluster.VCluster.Chart.String(), baseValues(s.Render).String()}), nil
}

// Begin implements [cluster.Spare]. Cluster API learns of the cluster only when a workspace has taken it.
func (c *virtual) Begin(ctx context.Context, start *cluster.Start) error {
	return c.newStarter(start).applyRelease(ctx)
}

// Withdraw implements [cluster.Spare].
func (c *virtual) Withdraw(ctx context.Context) error {
	installer := builtIn{c.Workspace}
	stored, err := installer.load(ctx)
	if err != nil || stored == nil {
		return err
	}
	return installer.deleteObjects(ctx, slices.DeleteFunc(stored.refs(), func(ref spec.Ref) bool { return ref.Namespace == c.Build.Namespace }))
}
