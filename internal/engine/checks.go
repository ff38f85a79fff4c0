package engine

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/kinds"
	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/eval"
	"github.com/coder-vcluster/provisionerd/internal/helm"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/record"
	"github.com/coder-vcluster/provisionerd/internal/render"
	"github.com/coder-vcluster/provisionerd/internal/spec"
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
		if err = helm.Check(ctx, archive, release); err == nil {
			return nil
		}
		if !errors.Is(err, ram.ErrLimit) && ctx.Err() == nil {
			return workspace.ChartRefusal(result, wanted.Cluster, strings.TrimSuffix(strings.Join(strings.Fields(err.Error()), " "), "."))
		}
	}
	j.report.Warnf("The vcluster's values were not checked, since the chart %s could not be had: %v", chart, err)
	return nil
}
