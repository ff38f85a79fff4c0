package vcluster

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// observation is what the host shows of a vcluster. That is all that a start decides from, since a sleeping cluster cannot be asked.
type observation struct {
	record record.Record
	// installer is the one that this start uses.
	installer spec.Installer
	// release and controlPlane are nil if there is none.
	release      *release
	controlPlane *appsv1.StatefulSet
	hasService   bool
	claims       claims.Inventory
}

func (c *virtual) observe(ctx context.Context) (seen observation, err error) {
	if seen.record, seen.installer = c.Store.Record, c.chosen; !c.Existed || c.Discarded {
		return seen, nil
	}
	if seen.release, err = c.installer().find(ctx); err != nil {
		return seen, err
	}
	if seen.claims, err = c.Claims(ctx, nil); err != nil || seen.release == nil {
		return seen, err
	}
	live, err := kube.GetAll(ctx, c.Client, []kube.Key{c.statefulSetKey(), c.serviceKey()})
	if err != nil {
		return seen, err
	}
	seen.hasService = live[1] != nil
	seen.controlPlane, err = kube.As[appsv1.StatefulSet](live[0])
	return seen, err
}

func (c *virtual) Decide(ctx context.Context, s *cluster.Start) (_ cluster.Decision, err error) {
	seen, err := c.observe(ctx)
	if err != nil {
		return cluster.Decision{}, err
	}
	if seen.release != nil && !claims.NeverBound(seen.claims) {
		if s.Render.Site.InstalledValues, err = spec.ParseValues(seen.release.values); err != nil {
			return cluster.Decision{}, err
		}
	}
	if c.decided = decideStart(s, seen); c.decided.Refusal == nil {
		err = c.installerNamed(c.chosen).decideInstall(ctx, s, seen, &c.decided)
	}
	if c.decided.lostService {
		c.decided.Add(restartForNewService{controlPlane: c.decided.running})
	}
	return c.decided.Decision, err
}
