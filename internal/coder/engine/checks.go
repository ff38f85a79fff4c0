package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/kinds"
	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// chartPatience bounds how long a push waits for a chart. With the vcluster provider, the provisioner need not reach the repository at all.
const chartPatience = 10 * time.Second

// checkObjects finds what the cluster would refuse of a start, or accept and never run.
func (j *Job) checkObjects(ctx context.Context, req *proto.PlanRequest, result *eval.Result, wanted *spec.Spec, stored record.Record) hcl.Diagnostics {
	r := render.Renderer{Spec: wanted, Build: identify(req, wanted.Cluster.Home), Record: &stored}
	step := ram.From(ctx).Step()
	defer step.Release()
	return workspace.Check(result, r, j.files, document.Reader{RAM: step})
}

// checkChart renders the cluster's chart, which holds the values against the chart's schema and its own rules.
func (j *Job) checkChart(ctx context.Context, req *proto.PlanRequest, result *eval.Result, wanted *spec.Spec) hcl.Diagnostics {
	kind, ok := kinds.Of(wanted.Cluster.Kind).(cluster.FromChart)
	if !ok {
		return nil
	}
	chart, release, tested := kind.Release(render.Renderer{Spec: wanted, Build: identify(req, wanted.Cluster.Home)})
	if tested {
		return nil
	}
	downloading, cancel := context.WithTimeout(ctx, chartPatience)
	defer cancel()
	archive, err := j.engine.charts.Get(downloading, chart, func(error) {})
	if err == nil {
		if err = helmchart.Check(ctx, archive, release); err == nil {
			return nil
		}
		if !errors.Is(err, ram.ErrLimit) && ctx.Err() == nil {
			return workspace.ChartRefusal(result, wanted.Cluster, oneLine(err))
		}
	}
	j.report.Warnf("The vcluster's values were not checked, since the chart %s could not be had: %v", chart, err)
	return nil
}

// errNoChart says that a release's chart could not be had.
var errNoChart = errors.New("its chart could not be had")

// renderRelease returns a release's objects, as far as a chart can tell them without a cluster.
func (j *Job) renderRelease(ctx context.Context, wanted *spec.Spec, release spec.Release) ([]helmchart.Rendered, error) {
	step := ram.From(ctx).Step()
	defer step.Release()
	err := step.Reserve(helmchart.RenderCost)
	var chart *chartv2.Chart
	if err == nil {
		chart, err = j.engine.charts.Load(ctx, release.Source, func(error) {})
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoChart, err)
	}
	return helmchart.Objects(ram.With(ctx, step), chart, helmchart.Release{
		Name: release.Name, Namespace: release.Namespace, Values: release.Values.String(),
		KubeVersion: cmp.Or(wanted.Cluster.VCluster.KubernetesVersion, spec.DefaultKubernetesVersion),
	})
}

// checkReleases renders each release's chart, where that can be had, and checks its objects as those of a manifest.
func (j *Job) checkReleases(ctx context.Context, req *proto.PlanRequest, result *eval.Result, wanted *spec.Spec) (diags hcl.Diagnostics) {
	downloading, cancel := context.WithTimeout(ctx, chartPatience)
	defer cancel()
	for _, release := range wanted.Releases {
		switch objects, err := j.renderRelease(downloading, wanted, release); {
		case errors.Is(err, errNoChart) || errors.Is(err, ram.ErrLimit):
			j.report.Warnf("The values of %s were not checked, since %v", release.Address, err)
		case err != nil:
			// A chart's templates may ask the cluster what it has, and its schema cannot.
			diags = append(diags, workspace.ReleaseFinding(result, release, helmchart.IsSchemaError(err), oneLine(err))...)
		default:
			diags = append(diags, workspace.CheckRelease(result, render.Renderer{Spec: wanted, Build: identify(req, wanted.Cluster.Home)}, release, objects)...)
		}
	}
	return diags
}

func oneLine(err error) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(err.Error()), " "), ".")
}

// tellOfUnread says, once in a job, that the provider blocks do not choose the cluster.
func (j *Job) tellOfUnread(result *eval.Result) {
	if len(result.UnreadProviders) > 0 && !j.toldOfUnread {
		j.toldOfUnread = true
		j.report.Infof("The connection arguments of the provider blocks (%s) are not read: all goes into the workspace's own cluster", strings.Join(result.UnreadProviders, ", "))
	}
}

// checkSizes refuses a start that would store more than Kubernetes or Coder takes.
// The spec must have been decoded without errors.
func checkSizes(req *proto.PlanRequest, result *eval.Result, wanted *spec.Spec, stored record.Record) hcl.Diagnostics {
	if wanted == nil {
		return nil
	}
	build := identify(req, wanted.Cluster.Home)
	// A push has no build, and any id is as long as the workspace's.
	build.ID = build.WorkspaceID
	r := render.Renderer{Spec: wanted, Build: build}
	diags := workspace.CheckSecretSizes(result, r)
	if byOwner, ok := kinds.Of(build.Kind).(cluster.OwnerApplied); ok {
		diags = append(diags, workspace.CheckImportCommand(result, r, byOwner.Command(r))...)
	}
	return append(diags, workspace.CheckRecordSize(stored, result, wanted, result.Provisional())...)
}
