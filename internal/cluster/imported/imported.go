// Package imported is the kind imported: a cluster that only its owner can reach. A
// start gives the owner a command to run there, and the provisioner applies nothing.
package imported

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Kind implements [cluster.Kind] and [cluster.OwnerApplied].
type Kind struct{ cluster.NoObjects }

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

// Advice implements [cluster.OwnerApplied].
func (Kind) Advice(tokens, last *record.Tokens) string {
	if last != nil && maps.Equal(last.ByAgent, tokens.ByAgent) {
		return "The agent connects again by itself. After a change of the template, run the import command again"
	}
	return "Run the import command on the workspace's page against your cluster. The agent then connects"
}

// Left implements [cluster.OwnerApplied].
func (Kind) Left(layout spec.Layout) (afterStop, afterDelete string) {
	return "Coder turns the agent away until the next start. Its pod runs on, since only the cluster's owner can stop it",
		"The agent's token is void, but the provisioner cannot reach the cluster. To remove the pod and its volumes, run there:\n  kubectl delete namespace " + layout.InnerNamespace()
}

// Open returns nil, since the provisioner cannot reach the cluster.
func (Kind) Open(*cluster.Workspace) cluster.Cluster { return nil }
