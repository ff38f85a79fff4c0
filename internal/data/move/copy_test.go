package move

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestThePodOnAnOldClaimPullsWithTheSharedSecretsOfItsNamespace(t *testing.T) {
	agent := corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "own"}}}
	shared := []spec.Shared{{Namespace: "coder", Name: "registry"}, {Namespace: "coder", Name: "own"}, {Namespace: "other", Name: "unreachable"}}
	require.Equal(t, []corev1.LocalObjectReference{{Name: "own"}, {Name: "registry"}}, withSharedPullSecrets(agent, shared, "coder").ImagePullSecrets)
}
