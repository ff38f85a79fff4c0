package lockout

import (
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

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
