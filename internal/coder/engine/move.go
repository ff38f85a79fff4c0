package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/data/move"
	"github.com/coder-vcluster/provisionerd/internal/data/tfstate"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/std"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/workspace"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// readState parses a build's state. Terraform's is wrapped in one of our own, which Coder gets only if the plan succeeds.
func (b *build) readState(data []byte, workspaceID string) (err error) {
	if b.fromTerraform = IsTerraformState(data); !b.fromTerraform {
		b.state, err = parseState(data, workspaceID)
		return err
	}
	b.state = state{Format: stateFormat, WorkspaceID: workspaceID, Terraform: data}
	// A start refuses a state that cannot be read.
	if old, err := tfstate.Parse(data); err == nil {
		b.state.Memory = std.Adopt(old.Generated)
	}
	return nil
}

// refuseTerraform returns the error of a build that has changed nothing, with the way back to Terraform.
func (b *build) refuseTerraform(reason, remedy string) error {
	meta := b.req.GetMetadata()
	name := meta.GetWorkspaceOwner() + "/" + meta.GetWorkspaceName()
	back := fmt.Sprintf("To go back, make the last version for Terraform the active one, and update:\n"+
		"  coder templates versions list %[1]s\n  coder templates versions promote --template %[1]s --template-version VERSION\n  coder update %[2]s",
		meta.GetTemplateName(), name)
	if !b.fromTerraform {
		back = wayBack(name)
	}
	return &report.Failure{Cause: report.State, Object: "The workspace's state", Reason: "it was written by Terraform" + reason + ". Nothing was changed", Remedy: remedy + "\n" + back}
}

// wayBack returns the commands that give a workspace to Terraform again, once a move has begun.
func wayBack(name string) string {
	return fmt.Sprintf("To go back to Terraform and the old claims, with N as the number of its last build in the workspace's history:\n"+
		"  coder stop %[1]s\n  coder state pull %[1]s old.tfstate --build N\n  coder state push %[1]s old.tfstate --build N\n  coder start %[1]s", name)
}

func (b *build) refuseUnasked() error {
	return b.refuseTerraform(", and the template does not ask to move such workspaces",
		"To move it with its files, add `from_terraform {}` to the workspace_cluster, push, and update again; see docs/terraform.md.")
}

// checkAsked refuses Terraform's state unless the template has a from_terraform block. That needs no cluster.
func (b *build) checkAsked(result *eval.Result) error {
	if !b.fromTerraform || slices.ContainsFunc(instancesOf(result, workspace.TypeCluster), func(in *eval.Instance) bool {
		cluster, _ := in.Value.UnmarkDeep()
		return !cluster.GetAttr("from_terraform").IsNull()
	}) {
		return nil
	}
	return b.refuseUnasked()
}

// planMove decides what a start copies, and refuses what cannot move. It follows the decoding of the spec.
func (b *build) planMove(ctx context.Context) error {
	if len(b.state.Terraform) == 0 || b.state.Moved {
		return nil
	}
	if b.spec == nil || b.spec.Cluster.MoveTimeout == 0 {
		return b.refuseUnasked()
	}
	old, err := tfstate.Parse(b.state.Terraform)
	if err != nil {
		return b.refuseTerraform(", and "+err.Error(), "Build the workspace once with a current Terraform.")
	}
	switch stored := b.record(); {
	case stored.Move != nil && stored.Move.Done && stored.Move.Revision == old.Revision:
		return nil // The build that finished the move died before Coder got its state.
	case stored.Ran() && !stored.Move.Pending():
		return b.refuseTerraform(fmt.Sprintf(", but the workspace already has a cluster with files of its own, in namespace %s", b.state.Namespace),
			"To return to that cluster, push the state of a build that had it. To move anew and lose it, run `kubectl delete namespace "+b.state.Namespace+"`.")
	}
	planned, refusal := matchClaims(old, b.spec.Volumes, b.engine.terraformNamespaces)
	if refusal != nil {
		return b.refuseTerraform(", and "+refusal.Reason, refusal.Remedy)
	}
	if refusal, err := move.CheckClaims(ctx, b.workspace.Workspace, planned, b.stopsFirst); err != nil {
		return err
	} else if refusal != nil {
		return b.refuseTerraform(", and "+refusal.Reason, refusal.Remedy)
	}
	if len(old.Left) > 0 && !b.stopsFirst {
		b.report.Warnf("The objects of %s stay in the management cluster, and nothing looks after them any more.", strings.Join(old.Left, ", "))
	}
	b.spec.Move = planned
	return nil
}

// matchClaims gives each old claim the volume of its address, or else of its name.
func matchClaims(old tfstate.State, volumes []spec.Volume, granted []string) (*spec.Move, *report.Failure) {
	if len(old.Immovable) > 0 {
		return nil, &report.Failure{
			Reason: "these of its resources cannot move: " + strings.Join(old.Immovable, ", "),
			Remedy: "Remove them under Terraform first, or create a new workspace.",
		}
	}
	planned := &spec.Move{Revision: old.Revision}
	for _, claim := range old.Claims {
		i := slices.IndexFunc(volumes, func(v spec.Volume) bool { return withoutVersion(v.Address) == withoutVersion(claim.Address) })
		if i < 0 {
			i = slices.IndexFunc(volumes, func(v spec.Volume) bool { return v.Name == claim.Name })
		}
		switch {
		case !slices.Contains(granted, claim.Namespace):
			return nil, &report.Failure{
				Reason: fmt.Sprintf("%s is in the namespace %q, which the operator has not granted", claim.Address, claim.Namespace),
				Remedy: fmt.Sprintf("The operator must add %q to --terraform-namespaces, or to settings.terraformNamespaces in the Helm chart.", claim.Namespace),
			}
		case i < 0 || slices.ContainsFunc(planned.Claims, func(other spec.OldClaim) bool { return other.Volume == volumes[i].ID() }):
			return nil, &report.Failure{
				Reason: fmt.Sprintf("the template has no volume for the files of %s", claim.Address),
				Remedy: fmt.Sprintf("Keep that block, or give the template a volume named %q.", claim.Name),
			}
		}
		planned.Claims = append(planned.Claims, spec.OldClaim{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, Volume: volumes[i].ID()})
	}
	return planned, nil
}

func withoutVersion(address string) string {
	return strings.Replace(address, "_claim_v1.", "_claim.", 1)
}

// tellOfMove follows the start that has finished one.
func (b *build) tellOfMove() {
	if b.spec.Move != nil {
		meta := b.req.GetMetadata()
		b.report.Infof("%s", wayBack(meta.GetWorkspaceOwner()+"/"+meta.GetWorkspaceName()))
	}
}

// isTerraformsTemplate says that the template has nothing of this provisioner's.
func (b *build) isTerraformsTemplate(ctx context.Context) bool {
	// Without the files, the drop-in has already looked at them.
	if b.files == nil || workspace.IsDeclaredIn(b.files) {
		return false
	}
	if b.unloadable != nil {
		return true
	}
	// A module may declare the cluster.
	result, _ := b.evaluate(ctx, pass{req: b.req, memory: b.state.Memory, record: b.record()})
	return result == nil || len(instancesOf(result, workspace.TypeCluster)) == 0
}

// DefaultTag is the tag by which Coder tells this provisioner's jobs from Terraform's, unless the operator has chosen another.
const DefaultTag = "provisioner=vcluster"

// errMisrouted fails a build that only Terraform can do. A stop that succeeded would leave the workspace's machine running unseen.
func errMisrouted() error {
	return &report.Failure{
		Cause: report.State, Object: "The workspace's state",
		Reason: "it was written by Terraform, and the template has no workspace_cluster, so this job has reached the wrong provisioner. Nothing was started, stopped or deleted",
		Remedy: "provisionerd's key must have the tag " + DefaultTag + ", since a key with no tag takes Terraform's jobs. " +
			"The operator must give it a key from `coder provisioner keys create NAME --tag " + DefaultTag + "`. " +
			"If its key has a tag, push this template without that tag, with --provisioner-tag=-. Then run the build again.",
	}
}

// planBesideTerraform plans a stop or a delete of a workspace whose state is still Terraform's.
func (b *build) planBesideTerraform(ctx context.Context) (action, error) {
	if b.req.GetMetadata().GetWorkspaceTransition() != proto.WorkspaceTransition_STOP {
		return action{}, b.refuseTerraform(", and only Terraform can delete what that names", "Go back and delete the workspace there, or leave its resources with `coder delete --orphan`.")
	}
	// A first start that was killed has left a cluster, and no state that tells of it.
	if stop, err := b.planStop(ctx); err == nil && b.record().Move.Pending() {
		return stop, nil
	}
	// The stop must succeed, since `coder update` begins with one, also on the way back.
	return action{Verb: keepsState}, nil
}
