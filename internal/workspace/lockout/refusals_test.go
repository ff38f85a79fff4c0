package lockout

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
)

// The messages are those of Kubernetes 1.34.
func TestRefusalNamesItsCause(t *testing.T) {
	const dead = `Internal error occurred: failed calling webhook "p.example.com": failed to call webhook: Post "https://absent.default.svc:443/?timeout=10s": `
	for message, want := range map[string]string{
		dead + `service "absent" not found`:                                                                     "hook p.example.com",
		dead + `no endpoints available for service "absent"`:                                                    "hook p.example.com starting",
		`admission webhook "deny.example.com" denied the request: no`:                                           "hook deny.example.com",
		`pods "a" is forbidden: ValidatingAdmissionPolicy 'no-pods' with binding 'b' denied request: failed`:    "hook no-pods",
		`pods "a" is forbidden: exceeded quota: small, requested: pods=1, used: pods=1, limited: pods=1`:        "quota small",
		`pods "a" is forbidden: failed quota: small: must specify limits.cpu for: dev`:                          "quota small",
		`pods "a" is forbidden: maximum memory usage per Pod is 1Mi.  No limit is specified`:                    "limits",
		`Invalid value: "2Gi": must be less than or equal to memory limit of 1Mi`:                               "limits",
		`pods "a" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true`:                 "security restricted",
		`Deployment.apps "dev" is invalid: spec.template.spec.dnsPolicy: Unsupported value: "Sometimes"`:        "",
		`Job.batch "a" is invalid: spec.template: Invalid value: {"restartPolicy":"Never"}: field is immutable`: "",
	} {
		var found []string
		if name := apply.RefusingHook(message); name != "" {
			found = append(found, "hook", name)
		}
		if mayBeStarting(message) {
			found = append(found, "starting")
		}
		if match := quotaInMessage.FindStringSubmatch(message); match != nil {
			found = append(found, "quota", match[1])
		}
		if limitRangeInMessage.MatchString(message) {
			found = append(found, "limits")
		}
		if match := podSecurityInMessage.FindStringSubmatch(message); match != nil {
			found = append(found, "security", match[1])
		}
		require.Equal(t, want, strings.Join(found, " "), message)
	}
}

func TestHooksThatConcernTheAgentsPod(t *testing.T) {
	const head = "apiVersion: admissionregistration.k8s.io/v1\nmetadata: {name: a}\n"
	hooks := hooksOf(objectOf(t, head+`kind: MutatingWebhookConfiguration
webhooks:
  - {name: all, rules: [{apiGroups: ["*"], resources: ["*/*"]}]}
  - {name: binding, rules: [{apiGroups: [""], resources: [pods/binding]}]}
  - {name: exempt, rules: [{apiGroups: [apps], resources: [replicasets]}], matchConditions: [{name: provisionerd/agent}]}
  - {name: others, rules: [{apiGroups: [example.com], resources: ["*"]}, {apiGroups: [""], resources: [configmaps]}]}`))
	hooks = append(hooks, hooksOf(objectOf(t, head+`kind: ValidatingAdmissionPolicy
spec: {matchConstraints: {resourceRules: [{apiGroups: [""], resources: [pods]}]}}`))...)

	type verdict struct{ concerns, mutates, exempts bool }
	got := map[string]verdict{}
	for _, h := range hooks {
		got[h.name] = verdict{h.ConcernsPods(), h.Mutates(), h.exempts()}
	}
	require.Equal(t, map[string]verdict{
		"all": {true, true, false}, "binding": {true, true, false}, "exempt": {true, true, true}, "others": {false, true, false}, "a": {true, false, false},
	}, got)
}

func objectOf(t *testing.T, text string) *kube.Object {
	var object kube.Object
	require.NoError(t, yaml.Unmarshal([]byte(text), &object.Object))
	return &object
}
