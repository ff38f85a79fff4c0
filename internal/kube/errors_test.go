package kube

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

// The messages are those of Kubernetes 1.34.
func TestARefusalIsClassifiedByItsMessage(t *testing.T) {
	t.Parallel()
	const dead = `Internal error occurred: failed calling webhook "p.example.com": failed to call webhook: Post "https://absent.default.svc:443/?timeout=10s": `
	for message, want := range map[string]Refusal{
		dead + `service "absent" not found`:                                                                        {WebhookMissing, "p.example.com", true},
		dead + `no endpoints available for service "absent"`:                                                       {WebhookDown, "p.example.com", false},
		`admission webhook "deny.example.com" denied the request: no`:                                              {HookDenied, "deny.example.com", false},
		`pods "a" is forbidden: ValidatingAdmissionPolicy 'no-pods' with binding 'b' denied request: failed`:       {HookDenied, "no-pods", false},
		`pods "a" is forbidden: exceeded quota: small, requested: pods=1, used: pods=1, limited: pods=1`:           {QuotaExceeded, "small", false},
		`pods "a" is forbidden: failed quota: small: must specify limits.cpu for: dev`:                             {QuotaExceeded, "small", false},
		`secrets "a" is forbidden: status unknown for quota: workspace, resources: secrets`:                        {Cause: QuotaUncounted},
		`pods "a" is forbidden: maximum memory usage per Pod is 1Mi.  No limit is specified`:                       {Cause: OutsideLimitRange},
		`Invalid value: "2Gi": must be less than or equal to memory limit of 1Mi`:                                  {Cause: OutsideLimitRange},
		`pods "a" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true`:                    {PodSecurity, "restricted", false},
		`pods "a" is forbidden: User "system:serviceaccount:a:b" cannot create resource "pods"`:                    {NoRight, "system:serviceaccount:a:b", false},
		`pods "a" is forbidden: error looking up service account a/b: serviceaccount "b" not found`:                {NoServiceAccount, "", true},
		`pods "a" is forbidden: pod rejected: RuntimeClass "b" not found`:                                          {Forbidden, "", true},
		`Deployment.apps "dev" is invalid: spec.template.spec.dnsPolicy: Unsupported value: "Sometimes"`:           {Cause: Forbidden},
		`Job.batch "a" is invalid: spec.template: Invalid value: core.PodSecurityContext{}: field is immutable`:    {Cause: Immutable},
		`Service "a" is invalid: spec.ports[0].nodePort: Invalid value: 30000: provided port is already allocated`: {Cause: Allocated},
		`conversion webhook for example.com/v1, Kind=Widget failed: connection refused`:                            {Cause: ConversionFailed},
		`secret "a" not found`: {LacksObject: true},
	} {
		require.Equal(t, want, Classify(message), message)
	}
	require.Zero(t, RefusalOf(errors.New("exceeded quota: a")), "only an API server's own answer counts")
}
