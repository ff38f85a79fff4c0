package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/data/tfstate"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestAnOldClaimGoesToTheVolumeOfItsAddressOrName(t *testing.T) {
	const address = "kubernetes_persistent_volume_claim.home"
	volumes := []spec.Volume{{Address: "workspace_volume.a", Name: "data"}, {Address: "kubernetes_persistent_volume_claim_v1.home", Namespace: "old", Name: "renamed"}}
	claim := func(address, namespace, name string) tfstate.Claim {
		return tfstate.Claim{Address: address, Namespace: namespace, Name: name}
	}
	for want, old := range map[string]tfstate.State{
		"old/renamed":                      {Claims: []tfstate.Claim{claim(address, "old", "data")}},
		"data":                             {Claims: []tfstate.Claim{claim("other", "old", "data")}},
		"no volume for the files of other": {Claims: []tfstate.Claim{claim("other", "old", "other")}},
		"no volume for the files of b":     {Claims: []tfstate.Claim{claim("a", "old", "data"), claim("b", "old", "data")}},
		`"elsewhere", which the operator`:  {Claims: []tfstate.Claim{claim(address, "elsewhere", "data")}},
		"cannot move: aws_instance.a":      {Immovable: []string{"aws_instance.a"}},
	} {
		if move, refusal := matchClaims(old, volumes, []string{"old"}); refusal != nil {
			require.Contains(t, refusal.Reason, " "+want)
		} else {
			require.Equal(t, want, move.Claims[0].Volume)
		}
	}
}
