package snapshot

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// Plan is what a restore is about to do.
type Plan struct {
	cluster Cluster
	archive *Archive
	objectPlan
	claims []claimPlan
	paused []stop
	// homes names the claims that an agent has open.
	homes []kube.Key
}

// Plan works out a restore, and refuses one that cannot succeed. It replaces nothing.
func (c Cluster) Plan(ctx context.Context, archive *Archive, choice Choice) (*Plan, error) {
	if err := choice.check(archive.objects, archive.Claims); err != nil {
		return nil, fmt.Errorf("in the snapshot, %w", err)
	}
	if err := c.Recover(ctx); err != nil {
		return nil, err
	}
	p := &Plan{cluster: c, archive: archive}
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return p.planObjects(both, choice) })
	group.Go(func() error { return p.planFiles(both, choice) })
	return p, group.Wait()
}

func (p *Plan) planFiles(ctx context.Context, choice Choice) error {
	if err := p.planClaims(ctx, choice); err != nil {
		return err
	}
	paused := &pause{Cluster: p.cluster, claims: p.claimKeys()}
	// This is only shown. The restore looks again before it pauses anything.
	err := paused.plan(kube.FromCache(ctx))
	p.paused, p.homes = paused.stops, slices.DeleteFunc(p.claimKeys(), func(key kube.Key) bool { return paused.open[key] == "" })
	return err
}

// Show says what the restore will replace.
func (p *Plan) Show(to io.Writer) {
	line := func(format string, args ...any) { fmt.Fprintf(to, "  "+format+"\n", args...) }
	fmt.Fprintf(to, "Restoring the snapshot of %q, taken %s, into %s will:\n", p.archive.Workspace, p.archive.Created.Format(time.DateTime+" MST"), p.cluster.Workspace)
	p.showClaims(line)
	p.showObjects(line)
	for _, stop := range p.paused {
		line("pause %s meanwhile", stop.key())
	}
	warnings := slices.Compact(slices.Sorted(slices.Values(p.warnings)))
	for _, missing := range p.archive.Missing {
		warnings = append(warnings, "The snapshot lacks "+missing+".")
	}
	if p.archive.Format == 1 && p.isClone() && len(p.claims) > len(p.homes) {
		warnings = append(warnings, "This snapshot is too old to tell which passwords its files expect. "+
			"If the template generates a database's password, set it to this workspace's after the restore, as with ALTER USER.")
	}
	for _, warning := range warnings {
		fmt.Fprintln(to, report.WarningPrefix+warning)
	}
}
