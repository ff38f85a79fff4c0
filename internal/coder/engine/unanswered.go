package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/coder"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/kubernetes"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
)

// unanswered holds the parameters to which a preview gives no value, and says whether each has a default.
// A push gives none, so a mistake that depends on one need not be the template's.
type unanswered map[*eval.Block]bool

func findUnanswered(result *eval.Result, req *proto.PlanRequest) unanswered {
	found := unanswered{}
	for _, in := range instancesOf(result, "coder_parameter") {
		parameter, _ := in.Value.UnmarkDeep()
		given := slices.ContainsFunc(req.GetRichParameterValues(), func(v *proto.RichParameterValue) bool {
			return parameter.GetAttr("name").RawEquals(cty.StringVal(v.GetName()))
		})
		if others, seen := found[in.Block]; !given {
			found[in.Block] = (others || !seen) && parameter.GetAttr("optional").RawEquals(cty.True)
		}
	}
	// A shared object that the preview has not read is as open as a parameter without a default.
	for _, in := range result.Instances {
		if value, _ := in.Value.UnmarkDeep(); kubernetes.IsData(in.Block) && !value.IsWhollyKnown() {
			found[in.Block] = false
		}
	}
	return found
}

func (u unanswered) has(block *eval.Block) bool {
	_, found := u[block]
	return found
}

// isOpen says that a block is a parameter with neither a value nor a default.
func (u unanswered) isOpen(block *eval.Block) bool { return u.has(block) && !u[block] }

// dropOpen leaves out what is only about the empty value of an open parameter.
func (u unanswered) dropOpen(diags hcl.Diagnostics) hcl.Diagnostics {
	return slices.DeleteFunc(diags, func(diag *hcl.Diagnostic) bool { return workspace.IsFedBy(diag, u.isOpen) })
}

// soften makes warnings of the errors that another value of a parameter may avoid.
func (u unanswered) soften(diags hcl.Diagnostics) hcl.Diagnostics {
	for _, diag := range diags {
		if diag.Severity == hcl.DiagError && workspace.IsFedBy(diag, u.has) {
			diag.Severity, diag.Summary = hcl.DiagWarning, diag.Summary+", with the parameters' defaults"
		}
	}
	return diags
}

// evaluateUnanswered evaluates as Terraform does, with open parameters empty. If a template with
// a cluster fails on that, as when one feeds a number, it tries again with their values unknown.
func (j *Job) evaluateUnanswered(ctx context.Context, p pass) (*eval.Result, hcl.Diagnostics) {
	result, diags := j.evaluate(ctx, p)
	if !diags.HasErrors() || ctx.Err() != nil || slices.ContainsFunc(diags, syntax.IsLimit) {
		return result, diags
	}
	p.unknown = coder.OpenParameters
	if again, remaining := j.evaluate(ctx, p); !remaining.HasErrors() && hasOwnBlocks(again) {
		return again, remaining
	}
	return result, diags
}

func hasOwnBlocks(result *eval.Result) bool {
	return slices.ContainsFunc(result.Blocks, func(b *eval.Block) bool { return strings.HasPrefix(b.Type, workspace.TypePrefix) })
}

// insecurePods finds the agents' pods that Pod Security refuses whatever the answers are.
func (j *Job) insecurePods(ctx context.Context, req *proto.PlanRequest) hcl.Diagnostics {
	result, diags := j.evaluate(ctx, pass{req: req, unknown: coder.AllParameters})
	if diags.HasErrors() {
		return nil
	}
	// The diagnostics are about what is unknown.
	wanted, _ := j.decode(ctx, req, withoutUnknowns(result), nil, record.Record{})
	if wanted == nil {
		return nil
	}
	return workspace.InsecurePods(result, render.Renderer{Spec: wanted, Build: identify(req, wanted.Cluster.Home)}, j.files)
}

// withoutUnknowns returns a copy in which each unknown argument is as if it had not been written.
func withoutUnknowns(result *eval.Result) *eval.Result {
	known := *result
	known.Instances = nil
	for _, in := range result.Instances {
		copied := *in
		value, _ := in.Value.UnmarkDeep()
		copied.Value = cty.UnknownAsNull(value)
		known.Instances = append(known.Instances, &copied)
	}
	return &known
}
