package engine

import (
	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/kinds"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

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
