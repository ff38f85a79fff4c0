package expose_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coder-vcluster/provisionerd/internal/workspace/expose"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// withStatus returns an object in its second generation, converted as a client's answer is.
func withStatus[T any](t *testing.T, status string) *T {
	fields, err := spec.ParseValues("{metadata: {generation: 2}, status: {" + status + "}}")
	require.NoError(t, err)
	object := new(T)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, object))
	return object
}

// requireProblem takes an empty pattern for none.
func requireProblem(t *testing.T, pattern string, problem *expose.Problem) {
	t.Helper()
	if pattern == "" {
		require.Nil(t, problem)
		return
	}
	require.NotNil(t, problem)
	require.Regexp(t, pattern, problem.Reason+". "+problem.Remedy)
}

func TestTLSRouteProblems(t *testing.T) {
	t.Parallel()
	parent := func(ref, conditions string) string {
		return "{parentRef: {namespace: gateways, " + ref + "}, conditions: [" + conditions + "]},"
	}
	refused := func(reason string) string { return `{type: Accepted, status: "False", reason: ` + reason + `}` }
	const edge, accepted, silent = "name: edge", `{type: Accepted, status: "True", observedGeneration: 2},`, "gateways/edge has neither.*gateway block"
	for name, c := range map[string]struct{ parents, listener, want string }{
		"accepted":              {parents: parent(edge, accepted+`{type: ResolvedRefs, status: "True"}`)},
		"by one listener":       {parents: parent(edge+", sectionName: web", refused("NotAllowedByListeners")) + parent(edge+", sectionName: tls", accepted)},
		"no controller":         {want: silent},
		"pending":               {parents: parent(edge, `{type: Accepted, status: Unknown, reason: Pending}`), want: silent},
		"by an earlier Gateway": {parents: parent("name: old", accepted), want: silent},
		"by another listener":   {parents: parent(edge+", sectionName: old", accepted), listener: "tls", want: silent},
		"in an earlier form":    {parents: parent(edge, `{type: Accepted, status: "True", observedGeneration: 1}`), want: silent},
		"another namespace":     {parents: parent(edge, refused("NotAllowedByListeners")), want: "allowedRoutes.*app.kubernetes.io/managed-by: provisionerd"},
		"another domain":        {parents: parent(edge, refused("NoMatchingListenerHostname")), want: `hostname to \*\.example\.com`},
		"no such listener":      {parents: parent(edge, refused("NoMatchingParent")), want: "NoMatchingParent.*Passthrough"},
		"no backend": {
			parents: parent(edge, accepted+`{type: ResolvedRefs, status: "False", reason: BackendNotFound, message: no Service}`),
			want:    "BackendNotFound: no Service",
		},
	} {
		t.Run(name, func(t *testing.T) {
			exposed := spec.Expose{Domain: "example.com", Gateway: spec.Gateway{Name: "edge", Namespace: "gateways", Listener: c.listener}}
			requireProblem(t, c.want, withStatus[expose.TLSRouteStatus](t, "parents: ["+c.parents+"]").Problem(exposed))
		})
	}
}

func TestHTTPProxyProblems(t *testing.T) {
	t.Parallel()
	const invalid = `type: Valid, status: "False", reason: ErrorPresent, message: see errors, `
	for name, c := range map[string]struct{ condition, want string }{
		"valid":              {`type: Valid, status: "True", observedGeneration: 2`, ""},
		"no controller":      {"", `not taken it up.*class "edge"`},
		"in an earlier form": {`type: Valid, status: "True", observedGeneration: 1`, "not taken it up"},
		"invalid":            {invalid + `errors: [{type: VirtualHostError, reason: DuplicateVhost, message: used twice}]`, "invalid: DuplicateVhost: used twice. Correct"},
		"root namespaces":    {invalid + `errors: [{type: RootNamespaceError, reason: RootProxyNotAllowedInNamespace}]`, "without --root-namespaces"},
	} {
		t.Run(name, func(t *testing.T) {
			requireProblem(t, c.want, withStatus[expose.HTTPProxyStatus](t, "conditions: [{"+c.condition+"}]").Problem(spec.Expose{Class: "edge"}))
		})
	}
}

func TestIngressProblems(t *testing.T) {
	t.Parallel()
	const published = "loadBalancer: {ingress: [{ip: 192.0.2.1}]}"
	synced := &corev1.Event{Type: corev1.EventTypeNormal, Reason: "Sync"}
	rejected := &corev1.Event{Type: corev1.EventTypeWarning, Reason: "Rejected", Message: "bad annotation"}
	for name, c := range map[string]struct {
		status        string
		event         *corev1.Event
		handshake     expose.Handshake
		address, want string
	}{
		"passed through":         {status: published, event: rejected, handshake: expose.ClusterAnswered, address: "192.0.2.1"},
		"out of reach":           {status: published, address: "192.0.2.1"},
		"with no address so far": {event: synced, address: "a.example.com"},
		"terminated":             {status: published, handshake: expose.OtherCertificate, address: "192.0.2.1", want: "at 192.0.2.1 .*--enable-ssl-passthrough"},
		"rejected":               {event: rejected, want: "Rejected: bad annotation"},
		"no controller":          {want: "no ingress controller.*set class"},
	} {
		t.Run(name, func(t *testing.T) {
			status := expose.IngressStatus{Ingress: withStatus[networkingv1.Ingress](t, c.status), Event: c.event}
			status.Ingress.Spec.Rules = []networkingv1.IngressRule{{Host: "a.example.com"}}
			require.Equal(t, c.address, status.Address())
			requireProblem(t, c.want, status.Problem(spec.Expose{}, c.handshake))
		})
	}
}
