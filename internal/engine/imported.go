package engine

import (
	"context"
	"maps"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/blocks/coder"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// importState lets an imported cluster's agents outlast a restart. Nobody could
// bring them a new token, and there is no namespace to keep the old one in.
type importState struct {
	Rotation string `json:"rotation"`
	// Tokens holds each agent's, by its address.
	Tokens map[string]string `json:"tokens"`
}

// planImport plans the start of a workspace whose owner applies the objects.
func (b *build) planImport(ctx context.Context, spec *workspace.Spec) error {
	kept := importState{Rotation: spec.Cluster.Rotation, Tokens: map[string]string{}}
	old := b.state.Import
	if old != nil && old.Rotation == kept.Rotation {
		maps.Copy(kept.Tokens, old.Tokens)
	}
	for _, pod := range spec.Pods {
		if kept.Tokens[pod.AgentAddress] == "" {
			kept.Tokens[pod.AgentAddress] = pod.Env[workspace.TokenVariable]
		}
		b.memo.Set(coder.TokenKey(pod.AgentAddress), cty.StringVal(kept.Tokens[pod.AgentAddress]))
	}
	result, err := b.evaluateWith(ctx, &workspace.Facts{})
	if err != nil {
		return err
	}
	spec, diags := b.decode(ctx, b.req, result, b.record())
	if err := b.judge(diags); err != nil {
		return err
	}
	command := workspace.Renderer{Spec: spec, Build: identify(b.req, b.state.Home)}.ImportCommand()
	b.outcome, err = b.describe(result, scene{req: b.req, spec: spec, command: command})
	b.apply = func(ctx context.Context) error {
		if old != nil && maps.Equal(old.Tokens, kept.Tokens) {
			b.report.Infof("The agent connects again by itself. After a change of the template, run the import command again")
		} else {
			b.report.Infof("Run the import command on the workspace's page against your cluster. The agent then connects")
		}
		b.state.Import = &kept
		return b.rememberInState(ctx)
	}
	return err
}
