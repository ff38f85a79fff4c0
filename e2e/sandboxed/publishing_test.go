package sandboxed

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

func TestOnlyAWorkspacesOwnHostsArePublished(t *testing.T) {
	t.Parallel()
	// The chart's policies hold for a whole cluster, and other tests need it without them.
	own := env.WithOwnHost(t, sandbox.Bare).WithOwnCoder(t, coderd.Options{})
	own.Daemon = own.StartDaemon(t, harness.DaemonOptions{})
	template := own.Push(t, harness.Minimal().Insert(t, "workspace_cluster.main", `ingresses {
		domain      = "apps.example.com"
		class       = "shared"
		namespace   = "ingress"
		annotations = ["example.com/timeout"]
	}`))
	w := template.Workspace(t)
	require.Contains(t, w.Begin(t, harness.Start).Fail(t).Told(), "would let the workspace publish any host")

	installed := own.Exec(t, map[string]string{"KUBECONFIG": own.Sandbox.Host.Kubeconfig}, harness.Tool(t, "helm"),
		"install", "policies", own.Checkout.Path("deploy/provisionerd"), "--set", "deploy=false")
	require.Zero(t, installed.Code, installed.Stderr)
	suffix := strings.TrimPrefix(w.Start(t).Metadata("workspace_pod", "ingress hosts").Value, "NAME")
	require.Equal(t, w.ID[23:]+".apps.example.com", suffix)
	require.Equal(t, "shared", w.Run(t, "kubectl create ingress a --rule 'a"+suffix+"/=a:80' -o jsonpath={.spec.ingressClassName} 2>&1"))
	require.Contains(t, w.Run(t, "kubectl create ingress b --rule 'b.example.com/=a:80' 2>&1"), "needs a host of the form NAME"+suffix)

	config := rest.CopyConfig(own.Host.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + w.Namespace + ":vc-workspace", Groups: []string{"system:masters"}}
	syncer := harness.ClusterAt(t, config)
	synced := metav1.ObjectMeta{GenerateName: "synced-", Labels: map[string]string{"vcluster.loft.sh/managed-by": "workspace"}}
	const mine = `ingressClassName: shared, rules: [{host: aSUFFIX}]`
	for text, refusal := range map[string]string{
		`spec: {` + mine + `, tls: [{hosts: [aSUFFIX]}]}`:                                    "",
		`spec: {` + mine + `}, metadata: {annotations: {example.com/timeout: "1"}}`:          "",
		`spec: {` + mine + `}, metadata: {annotations: {example.com/server-alias: a}}`:       "does not allow the annotation example.com/server-alias",
		`spec: {` + mine + `, tls: [{hosts: [coder.example.com]}]}`:                          "needs a host",
		`spec: {` + mine + `, tls: [{secretName: a}]}`:                                       "needs a host",
		`spec: {` + mine + `, defaultBackend: {service: {name: a, port: {number: 1}}}}`:      "defaultBackend",
		`spec: {ingressClassName: shared, rules: [{host: aSUFFIX}, {}]}`:                     "needs a host",
		`spec: {ingressClassName: shared, rules: [{host: a-0123456789ab.apps.example.com}]}`: "needs a host",
		`spec: {ingressClassName: shared, rules: [{host: "*.apps.example.com"}]}`:            "needs a host",
		`spec: {ingressClassName: public, rules: [{host: aSUFFIX}]}`:                         "must be shared",
	} {
		ingress := &networkingv1.Ingress{ObjectMeta: synced}
		require.NoError(t, yaml.Unmarshal([]byte("{"+strings.ReplaceAll(text, "SUFFIX", suffix)+"}"), ingress))
		if _, err := syncer.NetworkingV1().Ingresses(w.Namespace).Create(t.Context(), ingress, metav1.CreateOptions{}); refusal == "" {
			require.NoError(t, err, text)
		} else {
			require.ErrorContains(t, err, refusal, text)
		}
	}
	harness.Eventually(t, func(ctx context.Context) error {
		service, err := syncer.CoreV1().Services(w.Namespace).Create(ctx, &corev1.Service{ObjectMeta: synced, Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80, NodePort: 30080}},
		}}, metav1.CreateOptions{})
		if err == nil && service.Spec.Type != corev1.ServiceTypeClusterIP {
			return errors.New("it is a " + string(service.Spec.Type))
		}
		return err
	})

	template.Push(t, harness.Minimal())
	w.Start(t, harness.Update)
	left, err := own.Host.NetworkingV1().Ingresses(w.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, left.Items)
	_, err = syncer.NetworkingV1().Ingresses(w.Namespace).Create(t.Context(), &networkingv1.Ingress{ObjectMeta: synced, Spec: networkingv1.IngressSpec{
		IngressClassName: new("shared"), Rules: []networkingv1.IngressRule{{Host: "a" + suffix}},
	}}, metav1.CreateOptions{})
	require.ErrorContains(t, err, "publishes no Ingresses")
	require.Empty(t, w.Run(t, "kubectl get ingressclass -o name"))
}
