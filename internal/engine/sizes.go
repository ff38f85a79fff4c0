package engine

import (
	"slices"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// checkSizes refuses a start that would store more than Kubernetes or Coder takes.
// The spec must have been decoded without errors.
func checkSizes(req *proto.PlanRequest, result *eval.Result, spec *workspace.Spec, record workspace.Record) hcl.Diagnostics {
	if spec == nil {
		return nil
	}
	build := identify(req, spec.Cluster.Home)
	// A push has no build, and any id is as long as the workspace's.
	build.ID = build.WorkspaceID
	render := workspace.Renderer{Spec: spec, Build: build}
	return slices.Concat(render.CheckSecretSizes(result), render.CheckImportCommand(result), record.CheckSize(result, spec, result.Provisional()))
}
