package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/kubernetes"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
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
	p.openUnknown = true
	if again, remaining := j.evaluate(ctx, p); !remaining.HasErrors() && hasOwnBlocks(again) {
		return again, remaining
	}
	return result, diags
}

func hasOwnBlocks(result *eval.Result) bool {
	return slices.ContainsFunc(result.Blocks, func(b *eval.Block) bool { return strings.HasPrefix(b.Type, workspace.TypePrefix) })
}
