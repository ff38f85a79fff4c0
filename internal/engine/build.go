package engine

import (
	"context"
	"fmt"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/internal/converge"
	"github.com/coder-vcluster/provisionerd/internal/eval"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// build is a job that changes a workspace.
type build struct {
	*Job
	req   *proto.PlanRequest
	state state
	// hold is nil for a workspace that has nothing in a management cluster, and is to get nothing.
	hold *converge.Workspace
	// memory is what the evaluations start from.
	memory eval.Memory
	spec   *workspace.Spec
	// apply does what was planned.
	apply func(context.Context) error
	// planned says that the state was understood and the build may change it.
	planned bool
}

func (b *build) plan(ctx context.Context) (replacements []*proto.ResourceReplacement, err error) {
	meta := b.req.GetMetadata()
	b.apply = func(context.Context) error {
		return fmt.Errorf("the plan of build %s failed", meta.GetWorkspaceBuildId())
	}
	for _, id := range []string{meta.GetWorkspaceId(), meta.GetWorkspaceBuildId()} {
		if err := uuid.Validate(id); err != nil {
			return nil, fmt.Errorf("the build comes with the id %q, which is not a UUID", id)
		}
	}
	if b.state, err = parseState(b.req.GetState(), meta.GetWorkspaceId()); err != nil {
		return nil, err
	}
	switch transition := meta.GetWorkspaceTransition(); transition {
	case proto.WorkspaceTransition_START:
		replacements, err = b.planStart(ctx)
	case proto.WorkspaceTransition_STOP:
		err = b.planStop(ctx)
	case proto.WorkspaceTransition_DESTROY:
		b.apply = b.delete
	default:
		err = fmt.Errorf("this release does not know the transition %s", transition)
	}
	b.planned = err == nil
	return replacements, err
}

func (b *build) currentState() []byte {
	if !b.planned || b.orphaning() {
		return b.req.GetState()
	}
	current := b.state
	if b.hold != nil {
		current.Serial, current.Summary = b.hold.Serial(), b.hold.Summary()
		if len(b.record().Memory) > 0 {
			current.Memory = nil
		}
	}
	return current.encode()
}

// open reads the workspace from where the state says that it is.
func (b *build) open(ctx context.Context) error {
	hold, err := b.engine.fleet.Open(ctx, b.claimant(), b.report)
	if err == nil {
		b.hold, b.state.Home = hold, hold.Home()
	}
	return err
}

func (b *build) claimant() converge.Build {
	return converge.Build{Build: identify(b.req, b.state.Home), Serial: b.state.Serial, Summary: b.state.Summary, Began: b.began}
}

func identify(req *proto.PlanRequest, home workspace.Home) workspace.Build {
	meta := req.GetMetadata()
	return workspace.Build{
		ID: meta.GetWorkspaceBuildId(), Layout: workspace.Layout{WorkspaceID: workspaceID(req), Home: home},
		WorkspaceName: meta.GetWorkspaceName(), Owner: meta.GetWorkspaceOwner(), CoderURL: meta.GetCoderUrl(),
	}
}

func (b *build) record() workspace.Record {
	var record workspace.Record
	if b.hold != nil {
		record = b.hold.Record()
	}
	record.Home = b.state.Home
	return record
}

// evaluateWith evaluates from what the workspace remembers.
func (b *build) evaluateWith(ctx context.Context, facts *workspace.Facts) (*eval.Result, error) {
	if b.unloadable != nil {
		return nil, b.unloadable
	}
	var result *eval.Result
	err := b.report.Time(report.Span{Stage: "plan", Action: "evaluate", Source: "provisionerd", Resource: "template"}, func() error {
		evaluated, diags := b.evaluate(ctx, pass{req: b.req, memory: b.memory, record: b.record(), facts: facts})
		result = evaluated
		return b.judge(diags)
	})
	return result, err
}

// survey evaluates the template, and opens the workspace if it has or is to have
// a cluster. Only lost state, or a first build, needs the template to tell which.
func (b *build) survey(ctx context.Context) (*eval.Result, error) {
	b.memory = b.state.Memory
	var result *eval.Result
	if b.state.Kind == "" {
		var err error
		if result, err = b.evaluateWith(ctx, nil); err != nil {
			return nil, err
		}
		if err := b.findHome(ctx, result); err != nil {
			return nil, err
		}
	}
	if b.state.Namespace != "" {
		if err := b.open(ctx); err != nil {
			return nil, err
		}
	}
	if result != nil && b.record().Format == 0 && !b.record().Recovered {
		return result, nil
	}
	if remembered := b.record().Memory; len(remembered) > 0 {
		b.memory = remembered
	}
	return b.evaluateWith(ctx, nil)
}

// findHome takes the template's word for where the workspace is, unless another management cluster has it.
func (b *build) findHome(ctx context.Context, result *eval.Result) error {
	home, diags := workspace.DecodeHome(result, workspace.Context{WorkspaceID: workspaceID(b.req), Policy: b.engine.policy})
	if err := b.judge(diags); err != nil {
		return err
	}
	if b.state.Home = home; home.Namespace != "" {
		b.state.Host = b.engine.fleet.Locate(ctx, b.claimant())
	}
	return nil
}

// conclude evaluates again with what the cluster has told, and describes the workspace.
func (b *build) conclude(ctx context.Context, facts workspace.Facts) error {
	// The work is done, so a late cancel must not lose its description.
	result, diags := b.evaluate(context.WithoutCancel(ctx), pass{req: b.req, memory: b.memory, record: b.record(), facts: &facts, readOnly: !starting(b.req)})
	if err := b.judge(diags); err != nil {
		return err
	}
	described, err := b.describe(result, scene{req: b.req, spec: b.spec, record: b.record(), facts: facts})
	if err == nil {
		b.outcome = described
	}
	return err
}
