package tfstate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/data/tfstate"
)

func TestResourcesAreSortedByWhatBecomesOfThem(t *testing.T) {
	state, err := tfstate.Parse([]byte(`{"version": 4, "lineage": "l", "serial": 7, "resources": [
		{"mode": "data", "type": "aws_ami", "name": "a", "instances": [{}]},
		{"mode": "managed", "type": "coder_agent", "name": "a", "instances": [{}]},
		{"mode": "managed", "type": "aws_instance", "name": "stopped", "instances": []},
		{"mode": "managed", "type": "aws_ebs_volume", "name": "a", "instances": [{"index_key": 0}]},
		{"mode": "managed", "type": "helm_release", "name": "a", "instances": [{}]},
		{"mode": "managed", "type": "kubernetes_stateful_set_v1", "name": "a", "instances": [{}]},
		{"mode": "managed", "type": "kubernetes_secret", "name": "a", "instances": [{}, {"deposed": "1"}]},
		{"mode": "managed", "type": "kubernetes_manifest", "name": "a", "instances": [
			{"index_key": "plain", "attributes": {"manifest": {"value": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}}}},
			{"index_key": "custom", "attributes": {"manifest": {"value": {"apiVersion": "example.com/v1", "kind": "Database"}}}}]},
		{"mode": "managed", "type": "random_password", "name": "a", "instances": [{"attributes": {"id": "none", "result": "r", "bcrypt_hash": "h"}}]},
		{"module": "module.m[0]", "mode": "managed", "type": "kubernetes_persistent_volume_claim_v1", "name": "home",
			"instances": [{"attributes": {"metadata": [{"namespace": "old", "name": "n", "uid": "u"}]}}]}]}`))
	require.NoError(t, err)
	require.Equal(t, tfstate.State{
		Revision:  "l/7",
		Claims:    []tfstate.Claim{{Address: "module.m[0].kubernetes_persistent_volume_claim_v1.home", Namespace: "old", Name: "n", UID: "u"}},
		Generated: []tfstate.Generated{{Address: "random_password.a", Type: "random_password", Attributes: map[string]string{"id": "none", "result": "r", "bcrypt_hash": "h"}}},
		Left:      []string{"kubernetes_secret.a", `kubernetes_manifest.a["plain"]`},
		Immovable: []string{"aws_ebs_volume.a[0]", "helm_release.a", "kubernetes_stateful_set_v1.a", "kubernetes_secret.a (deposed)", `kubernetes_manifest.a["custom"]`},
	}, state)

	_, err = tfstate.Parse([]byte(`{"version": 3}`))
	require.ErrorContains(t, err, "version 4")
}
