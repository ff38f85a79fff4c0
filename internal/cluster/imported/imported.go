// Package imported is the kind imported: a cluster that only its owner can reach. A
// start gives the owner a command to run there, and the provisioner applies nothing.
package imported

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Kind implements [cluster.Kind] and [cluster.OwnerApplied].
type Kind struct{}

// HostObjects returns none, since the workspace has nothing in a management cluster.
func (Kind) HostObjects(render.Renderer) []*kube.Object { return nil }

// ClusterObjects returns none, since the cluster is there already.
func (Kind) ClusterObjects(render.Renderer) []*kube.Object { return nil }

// InnerObjects returns none, since the cluster is its owner's to confine.
func (Kind) InnerObjects(render.Renderer) []*kube.Object { return nil }

// Command returns one line for a shell. The objects are encoded, so that no text in them means anything to that shell.
func (Kind) Command(r render.Renderer) string {
	// The command stays the same from build to build, so that its owner can tell when to run it again.
	r.Build.ID = "import"
	objects := []*kube.Object{r.InnerNamespace()}
	for _, volume := range r.Spec.Volumes {
		objects = append(objects, r.Claim(volume))
	}
	objects = slices.Concat(objects, r.Spec.ManifestObjects(spec.TargetCluster), r.Agents())
	return "echo " + base64.StdEncoding.EncodeToString(render.EncodePayload(objects)) +
		" | base64 -d | kubectl apply --server-side --force-conflicts -f -"
}

// Tokens keeps each agent's token until the template's rotation changes.
func (Kind) Tokens(wanted *spec.Spec, last *record.Tokens) *record.Tokens {
	kept := &record.Tokens{Rotation: wanted.Cluster.Rotation, ByAgent: map[string]string{}}
	if last != nil && last.Rotation == kept.Rotation {
		maps.Copy(kept.ByAgent, last.ByAgent)
	}
	for _, pod := range wanted.Pods {
		kept.ByAgent[pod.AgentAddress] = cmp.Or(kept.ByAgent[pod.AgentAddress], pod.Env[spec.TokenVariable])
	}
	return kept
}

// Open implements [cluster.Kind].
func (Kind) Open(w *cluster.Workspace) cluster.Cluster { return imported{w} }

type imported struct{ *cluster.Workspace }

func (imported) Survey(context.Context, *cluster.Start) error { return nil }

func (c imported) Ensure(_ context.Context, s *cluster.Start) (*cluster.Handle, error) {
	if s.LastTokens != nil && maps.Equal(s.LastTokens.ByAgent, s.Tokens.ByAgent) {
		c.Report.Infof("The agent connects again by itself. After a change of the template, run the import command again")
	} else {
		c.Report.Infof("Run the import command on the workspace's page against your cluster. The agent then connects")
	}
	return &cluster.Handle{}, nil
}

func (imported) Predict(context.Context, *cluster.DryStart) (cluster.Prediction, error) {
	return cluster.Prediction{ClaimsUnknown: true}, nil
}

func (c imported) Rest(context.Context, spec.OnStop, *cluster.Ending, error) error {
	c.Report.Infof("Coder turns the agent away until the next start. Its pod runs on, since only the cluster's owner can stop it")
	return nil
}

func (c imported) Destroy(context.Context) error {
	c.Report.Warnf("The agent's token is void, but the provisioner cannot reach the cluster. To remove the pod and its volumes, run there:\n  kubectl delete namespace %s",
		c.Build.InnerNamespace())
	return nil
}

func (imported) Inspect(context.Context) (cluster.State, []await.Trouble, error) {
	return cluster.Unknown, nil, nil
}

func (imported) Connect(context.Context) (*cluster.Connection, error) {
	return nil, cluster.ErrNotRunning
}

func (imported) Claims(context.Context, *cluster.Connection) (claims.Inventory, error) {
	return nil, cluster.ErrNotRunning
}

func (imported) Recover(context.Context, *record.Record) (bool, error) { return false, nil }
