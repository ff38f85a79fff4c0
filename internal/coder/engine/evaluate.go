package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/addresses"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/coder"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/helm"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/kubernetes"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/std"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// minDistinctSecret is the length from which finding a secret's text in Helm
// values is no coincidence.
const minDistinctSecret = 8

// pass says how to evaluate the template once.
type pass struct {
	req     *proto.PlanRequest
	preview bool
	memory  eval.Memory
	// record tells ignore_changes what the workspace really has.
	record record.Record
	// readOnly says that nothing of this evaluation is stored.
	readOnly bool
	// facts is nil while the cluster has not told them.
	facts *spec.Facts
	// unknown says which of the parameters that have no value are left unknown.
	unknown coder.Unknown
}

func (j *Job) evaluate(ctx context.Context, p pass) (*eval.Result, hcl.Diagnostics) {
	types := coder.Types(p.req, func() string { return j.engine.serverAPI(ctx) })
	coder.LeaveUnknown(types, p.unknown)
	maps.Copy(types, std.Types())
	maps.Copy(types, workspace.Types(workspaceID(p.req), cmp.Or(p.record.Home.ClusterID, workspaceID(p.req)), p.facts))
	maps.Copy(types, helm.Types(p.facts))
	maps.Copy(types, kubernetes.Types(kubernetes.Env{
		WorkspaceID: workspaceID(p.req), Pushing: p.req.GetMetadata().GetWorkspaceBuildId() == "", Facts: p.facts, Shared: j.engine.policy.Shared, Read: j.sharedReader(p.req),
	}))
	variables := map[string]string{}
	for _, variable := range p.req.GetVariableValues() {
		variables[variable.GetName()] = variable.GetValue()
	}
	guard := &addresses.Guard{CoderURL: p.req.GetMetadata().GetCoderUrl(), ChartRepos: j.engine.policy.ChartRepos}
	return j.config.Evaluate(ctx, eval.Input{
		Types: types, Variables: variables, Preview: p.preview, Secrets: j.report.Secrets(),
		Memory: p.memory, Memo: &j.memo, ReadOnly: p.readOnly, Admit: guard.Admit,
		Observed: func(blockType string, config cty.Value) map[string]cty.Value {
			return workspace.Observed(p.record, blockType, config)
		},
	})
}

// asStop returns the pass for the stop that would follow a start's.
func (p pass) asStop() pass {
	p.req, p.readOnly = protobuf.CloneOf(p.req), true
	p.req.Metadata.WorkspaceTransition = proto.WorkspaceTransition_STOP
	return p
}

// specify decodes the evaluation of a start. Terraform's blocks need the stop's evaluation too, since what that lacks
// goes at a stop. So the version and the parameters that make an object decide on it. If that evaluation fails, nothing goes.
func (j *Job) specify(ctx context.Context, p pass, result *eval.Result) (*spec.Spec, hcl.Diagnostics) {
	var stopped *eval.Result
	if workspace.HasTerraformBlocks(result) {
		stopped, _ = j.evaluate(ctx, p.asStop())
	}
	return j.decode(ctx, p.req, result, stopped, p.record)
}

// decode takes what goes at a stop from stopped, which may be nil.
func (j *Job) decode(ctx context.Context, req *proto.PlanRequest, result, stopped *eval.Result, record record.Record) (*spec.Spec, hcl.Diagnostics) {
	secrets := slices.DeleteFunc(slices.Concat(coder.Secrets(req), result.Secrets), func(s string) bool { return len(s) < minDistinctSecret })
	return workspace.Decode(result, workspace.Context{
		WorkspaceID: workspaceID(req), Policy: j.engine.policy, Record: record, Secrets: secrets, Files: j.config.Files(), Stopped: stopped,
		Documents: document.Reader{RAM: ram.From(ctx), Secrets: j.report.Secrets()},
	})
}

// noWorkspace stands in for the workspace's id in an import.
const noWorkspace = "00000000-0000-0000-0000-000000000000"

func workspaceID(req *proto.PlanRequest) string {
	return cmp.Or(req.GetMetadata().GetWorkspaceId(), noWorkspace)
}

func starting(req *proto.PlanRequest) bool {
	return req.GetMetadata().GetWorkspaceTransition() == proto.WorkspaceTransition_START
}

func instancesOf(result *eval.Result, types ...string) []*eval.Instance {
	return slices.DeleteFunc(slices.Clone(result.Instances), func(in *eval.Instance) bool { return !slices.Contains(types, in.Block.Type) })
}

// check logs the warnings, and returns the errors as one.
func (j *Job) check(diags hcl.Diagnostics) error {
	var mistakes []string
	cause := report.Template
	for _, diag := range diags {
		if diag.Severity != hcl.DiagError {
			j.report.Warnf("%s", format(diag))
			continue
		}
		mistakes = append(mistakes, format(diag))
		if workspace.EndangersData(diag) {
			cause = report.Data
		}
	}
	if len(mistakes) == 0 {
		return nil
	}
	return &report.Failure{Cause: cause, Reason: strings.Join(mistakes, "\n")}
}

// format quotes no source text: a build's log is read by people who may not read the template.
func format(diag *hcl.Diagnostic) string {
	text := diag.Summary
	if diag.Detail != "" {
		text += ": " + diag.Detail
	}
	if at := diag.Subject; at != nil && at.Filename != "" {
		text = fmt.Sprintf("%s:%d: %s", at.Filename, at.Start.Line, text)
	}
	return text
}

func templateFault(err error) error {
	if err == nil {
		return nil
	}
	return &report.Failure{Cause: report.Template, Reason: err.Error(), Err: err}
}
