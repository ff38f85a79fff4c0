package operate

import (
	"context"
	"slices"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// FindRetained returns a finding for each PersistentVolume that has outlasted a workspace's claim.
// Such a volume has no label of ours, so the name of its claim's namespace is all that tells whose it was.
func (e Scope) FindRetained(ctx context.Context) ([]Finding, error) {
	// The workspaces only lend their names, and [Scope.FindOrphans] reports a failure to list them.
	known, _ := e.workspaces(ctx)
	return gather(e.Fleet, func(host string) (findings []Finding, _ error) {
		client, _, err := reach(ctx, e.Fleet[host])
		if err != nil {
			return nil, err
		}
		defer client.Close()
		released, err := claims.ListReleased(ctx, client, func(volume *corev1.PersistentVolume) bool {
			phase := volume.Status.Phase
			return (phase == corev1.VolumeReleased || phase == corev1.VolumeFailed) && idIn(volume.Spec.ClaimRef.Namespace) != ""
		})
		if err != nil {
			return nil, err
		}
		for _, volume := range released {
			namespace := volume.Spec.ClaimRef.Namespace
			w := Workspace{ID: idIn(namespace), Host: host, Namespace: namespace, Created: volume.CreationTimestamp.UTC()}
			if i := slices.IndexFunc(known, func(other Workspace) bool { return other.Place() == w.Place() }); i >= 0 {
				w = known[i]
			}
			if volume.Stays() {
				findings = append(findings, Finding{w, Retained, volume.Advice()})
			}
		}
		return findings, nil
	})
}

// idIn returns the id of the workspace or the spare that a namespace is named after, or "".
func idIn(namespace string) string {
	_, id, _ := strings.Cut(namespace, "-")
	confined := spec.Layout{WorkspaceID: id, Home: spec.Home{Kind: spec.KindExisting}}
	if uuid.Validate(id) != nil || namespace != spec.HostNamespace(id) && namespace != confined.InnerNamespace() {
		return ""
	}
	return id
}
