package spares

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// Demand is what the templates of one Coder deployment want of a management cluster.
type Demand struct {
	CoderURL string
	// Pools are those of the templates' default parameters.
	Pools []*Pool
	// Active holds the active version of each template that asks for spares, by the template's name.
	Active map[string]string
	// Unread says whether nothing is known of what a template wants.
	Unread func(template string) bool
}

// objection says why a spare is to be removed, or nothing.
func (d Demand) objection(spare Spare, state cluster.State, maxAge time.Duration, now time.Time) string {
	// A build with other parameters than the defaults has made a pool of its own.
	version, asks := d.Active[spare.Template]
	wanted := asks && version == spare.Version || d.Unread(spare.Template) || slices.ContainsFunc(d.Pools, func(p *Pool) bool { return p.has(spare) })
	switch {
	case spare.CoderURL != d.CoderURL:
		return ""
	case spare.IsBroken(state, now):
		return "it does not run"
	case !wanted:
		return "no template uses its values any more"
	case maxAge > 0 && now.Sub(spare.Created) > maxAge:
		return "it is too old"
	}
	return ""
}

// Tend removes the spares that are broken, too old or no longer wanted, and then fills the pools.
func (s Stock) Tend(ctx context.Context, demand Demand, maxAge time.Duration, reporter *report.Reporter) error {
	all, err := s.List(ctx)
	errs := []error{err}
	for _, spare := range all {
		if objection := demand.objection(spare, s.Inspect(ctx, spare).State, maxAge, time.Now()); objection != "" {
			removed, err := s.Remove(ctx, spare)
			if errs = append(errs, err); removed {
				reporter.Infof("Removing the spare in %s: %s", spare.Namespace, objection)
			}
		}
	}
	for _, pool := range demand.Pools {
		begun, err := pool.Fill(ctx)
		errs = append(errs, err)
		reporter.Infof("Template %s asks for %s. Begun now: %d", pool.Template, english.Plural(pool.Cluster.VCluster.Spares, "spare", ""), begun)
	}
	return errors.Join(errs...)
}
