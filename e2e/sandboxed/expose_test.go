package sandboxed

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

func define(t *testing.T, resource schema.GroupVersionResource, kind string) {
	env.Host.Apply(t, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[4]s, plural: %[1]s}
  versions: [{name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, resource.Resource, resource.Group, resource.Version, kind))
}

func TestExposureChangesWithTheTemplate(t *testing.T) {
	t.Parallel()
	routes := schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1alpha2", Resource: "tlsroutes"}
	proxies := schema.GroupVersionResource{Group: "projectcontour.io", Version: "v1", Resource: "httpproxies"}
	exposed := func(lines string) harness.Source {
		return harness.Minimal().Insert(t, "workspace_cluster.main", "expose {\n"+lines+"\n}")
	}
	template := env.Push(t, exposed("type = \"tlsroute\"\ndomain = \"example.com\"\ngateway {\nname = \"edge\"\nnamespace = \"gateways\"\n}"))
	w := template.Workspace(t)
	require.Contains(t, w.Begin(t, harness.Start).Fail(t).Error, "install the Gateway API's TLSRoute CRD")

	define(t, routes, "TLSRoute")
	define(t, proxies, "HTTPProxy")
	require.Contains(t, w.Start(t).Log(), "Gateway gateways/edge has neither accepted nor refused it")
	host := w.ID + ".example.com"
	require.Contains(t, fmt.Sprint(w.Objects(t, routes)), "hostnames:["+host+"] parentRefs:[map[name:edge namespace:gateways]]")

	// In Contour's place, and ahead of the start, so that nothing races with its check.
	env.Host.Apply(t, fmt.Sprintf(`
apiVersion: projectcontour.io/v1
kind: HTTPProxy
metadata: {name: public, namespace: %s, labels: {com.coder.workspace.id: %q}}
status: {conditions: [{type: Valid, status: "True"}]}
`, w.Namespace, w.ID))
	template.Push(t, exposed("type = \"httpproxy\"\ndomain = \"example.com\""))
	require.NotContains(t, w.Start(t, harness.Update).Log(), "Contour")
	require.Empty(t, w.Objects(t, routes))
	require.Contains(t, fmt.Sprint(w.Objects(t, proxies)), "fqdn:"+host+" tls:map[passthrough:true]")

	template.Push(t, exposed(`type = "load_balancer"`))
	job := w.Begin(t, harness.Start, harness.Update)
	job.AwaitLog(t, "Waiting for the load balancer's address")
	_, err := env.Host.CoreV1().Services(w.Namespace).Patch(t.Context(), "public", types.MergePatchType,
		[]byte(`{"status":{"loadBalancer":{"ingress":[{"hostname":"lb.example.com"}]}}}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(job.Succeed(t).Kubeconfig()))
	require.NoError(t, err)
	require.Equal(t, "https://lb.example.com:443", config.Host)
	harness.Eventually(t, env.StartPassthrough(t, "lb.example.com", "public."+w.Namespace+":443").Connect(t, config).Probe)
}
