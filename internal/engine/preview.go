package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/coder-vcluster/provisionerd/internal/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/eval"
	"github.com/coder-vcluster/provisionerd/internal/record"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

// preview serves an import or a dry run.
func (j *Job) preview(ctx context.Context, req *proto.PlanRequest) (outcome, error) {
	if j.unloadable != nil {
		return outcome{}, j.unloadable
	}
	result, diags := j.evaluate(ctx, pass{req: req, preview: true})
	if err := j.check(diags); err != nil {
		return outcome{}, err
	}
	var spec *spec.Spec
	if starting(req) && slices.ContainsFunc(result.Blocks, func(b *eval.Block) bool { return strings.HasPrefix(b.Type, workspace.TypePrefix) }) {
		var err error
		if spec, err = j.tryStart(ctx, req, unanswered(result, req)); err != nil {
			return outcome{}, err
		}
	}
	return j.describe(result, description{req: req, spec: spec, preview: true})
}

// tryStart evaluates a start as a build would, with the ids and tokens that a
// preview leaves unknown, so that a push fails where the first create would.
func (j *Job) tryStart(ctx context.Context, req *proto.PlanRequest, open map[*eval.Block]bool) (*spec.Spec, error) {
	result, diags := j.evaluate(ctx, pass{req: req})
	if diags.HasErrors() && len(open) > 0 {
		return nil, nil
	}
	if err := j.check(diags); err != nil {
		return nil, err
	}
	spec, diags := j.decode(ctx, req, result, record.Record{})
	if !diags.HasErrors() {
		diags = append(diags, checkSizes(req, result, spec, record.Record{})...)
	}
	diags = slices.DeleteFunc(diags, func(diag *hcl.Diagnostic) bool { return awaitsAnswer(diag, open) })
	return spec, j.check(append(diags, j.checkSurvivesStop(ctx, req, result)...))
}

// checkSurvivesStop refuses a cluster or volume that a stop takes out of the template.
func (j *Job) checkSurvivesStop(ctx context.Context, req *proto.PlanRequest, started *eval.Result) hcl.Diagnostics {
	req = protobuf.CloneOf(req)
	if req.Metadata == nil {
		req.Metadata = &proto.Metadata{}
	}
	req.Metadata.WorkspaceTransition = proto.WorkspaceTransition_STOP
	stopped, _ := j.evaluate(ctx, pass{req: req})
	if stopped == nil {
		return nil // The plan of the stop says why.
	}
	remaining := map[string]bool{}
	for _, in := range stopped.Instances {
		remaining[in.Address] = true
	}
	var diags hcl.Diagnostics
	for _, in := range instancesOf(started, workspace.TypeCluster, workspace.TypeVolume) {
		if !remaining[in.Address] {
			diags = append(diags, &hcl.Diagnostic{
				Severity: hcl.DiagError, Subject: new(in.Range("count")), Summary: "Data that a stop would destroy",
				Detail: fmt.Sprintf("%s exists only while the workspace is started. Take start_count out of its count or for_each, and out of its module's; "+
					"the workspace_cluster's on_stop says what a stop does.", in.Address),
			})
		}
	}
	return diags
}

// unanswered finds the parameters that have neither a value nor a default. They
// are empty in an import, which is no fault of the template's.
func unanswered(result *eval.Result, req *proto.PlanRequest) map[*eval.Block]bool {
	open := map[*eval.Block]bool{}
	for _, in := range instancesOf(result, "coder_parameter") {
		parameter, _ := in.Value.UnmarkDeep()
		given := slices.ContainsFunc(req.GetRichParameterValues(), func(v *proto.RichParameterValue) bool {
			return parameter.GetAttr("name").RawEquals(cty.StringVal(v.GetName()))
		})
		if !given && !parameter.GetAttr("optional").RawEquals(cty.True) {
			open[in.Block] = true
		}
	}
	return open
}

// awaitsAnswer says whether a mistake lies in an argument that an open parameter reaches.
func awaitsAnswer(diag *hcl.Diagnostic, open map[*eval.Block]bool) bool {
	in, ok := diag.Extra.(*eval.Instance)
	if !ok || len(open) == 0 {
		return false
	}
	sources := in.Block.DependsOn
	for _, path := range slices.Sorted(maps.Keys(in.Ranges)) {
		if _, argument := in.Block.Arguments[path]; argument && in.Ranges[path] == *diag.Subject {
			sources = in.Block.Arguments[path]
		}
	}
	seen := map[*eval.Block]bool{}
	var reaches func(*eval.Block) bool
	reaches = func(block *eval.Block) bool {
		if seen[block] {
			return false
		}
		seen[block] = true
		return open[block] || slices.ContainsFunc(block.DependsOn, reaches)
	}
	return slices.ContainsFunc(sources, reaches)
}
