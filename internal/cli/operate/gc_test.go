package operate

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestOldClaimsAreFreedOnlyWhileTheWorkspaceStaysMoved(t *testing.T) {
	t.Parallel()
	const moved, terraforms = `{"provisionerd": 1, "moved": true, "terraform": {"terraform_version": "1.11.4"}}`, `{"version": 4, "terraform_version": "1.11.4"}`
	const command = "kubectl -n coder delete pvc home"
	home := []spec.OldClaim{{Namespace: "coder", Name: "home"}}
	for name, c := range map[string]struct {
		unused []spec.OldClaim
		state  string
		unread error
		want   string
	}{
		"moved":                      {home, moved, nil, command},
		"moved, and already freed":   {nil, moved, nil, ""},
		"gone back, and stopped":     {home, terraforms, nil, "gone back to Terraform"},
		"gone back, and running":     {nil, terraforms, nil, "gone back to Terraform"},
		"a state that is hidden":     {home, "", errors.New("not found"), "cannot tell"},
		"no state":                   {home, "", nil, "does not tell"},
		"a state from amid the move": {home, `{"provisionerd": 1, "terraform": {}}`, nil, "does not tell"},
	} {
		advice := moveAdvice(c.unused, []byte(c.state), c.unread)
		require.Contains(t, advice, c.want, name)
		require.Equal(t, c.want == "", advice == "", name)
		require.Equal(t, c.want == command, strings.Contains(advice, "delete"), name)
	}
}

func TestWhichNamespacesWereAWorkspaces(t *testing.T) {
	t.Parallel()
	const id = "11111111-1111-1111-1111-111111111111"
	for namespace, want := range map[string]string{"coder-" + id: id, "workspace-" + id: id, "coder": "", "coder-staging": "", "team-" + id: ""} {
		require.Equal(t, want, idIn(namespace), namespace)
	}
}
