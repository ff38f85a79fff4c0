package operate

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDoctorSaysWhatAMissingPolicyCosts(t *testing.T) {
	all := []string{"a.external-ips", "a.ingresses", "a.backends"}
	for name, c := range map[string]struct {
		found  policies
		status Status
		says   string
	}{
		"no chart":                        {policies{}, Warning, "externalIPs"},
		"an earlier chart":                {policies{validating: all[:1]}, Warning, "ingresses block cannot start"},
		"hosts confined, and no backends": {policies{validating: all[:2]}, Warning, "ingresses block cannot start"},
		"an old cluster":                  {policies{validating: all}, Warning, "has no MutatingAdmissionPolicies"},
		"upgraded, not mutated":           {policies{validating: all, canMutate: true}, Warning, "some are missing, so a LoadBalancer"},
		"all":                             {policies{all, []string{"a.services"}, true}, OK, "confined"},
	} {
		got := c.found.assess()
		require.Equal(t, c.status, got.Status, name)
		require.Contains(t, got.Detail, c.says, name)
	}
}
