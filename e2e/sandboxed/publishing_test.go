package sandboxed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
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

	checkAnnotatedIngress(t, own.Host, syncer, &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Name: "annotated", Namespace: w.Namespace, Labels: synced.Labels},
		Spec:       networkingv1.IngressSpec{IngressClassName: new("shared"), Rules: []networkingv1.IngressRule{{Host: "c" + suffix}}},
	})
	checkImages(t, w, syncer, suffix)
	checkBackends(t, own, w, syncer, suffix)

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

// checkAnnotatedIngress shows that a controller's annotation keeps no later change back, and stays out of the owner's reach.
func checkAnnotatedIngress(t *testing.T, controller, syncer *harness.Cluster, ingress *networkingv1.Ingress) {
	_, err := syncer.NetworkingV1().Ingresses(ingress.Namespace).Create(t.Context(), ingress, metav1.CreateOptions{})
	require.NoError(t, err)
	annotate := func(as *harness.Cluster, pair string) error {
		_, err := as.NetworkingV1().Ingresses(ingress.Namespace).Patch(t.Context(), ingress.Name, types.MergePatchType, []byte(`{"metadata": {"annotations": {`+pair+`}}}`), metav1.PatchOptions{})
		return err
	}
	require.NoError(t, annotate(controller, `"ingress.kubernetes.io/backends": "a"`))
	require.NoError(t, annotate(syncer, `"example.com/timeout": "2"`))
	require.ErrorContains(t, annotate(syncer, `"ingress.kubernetes.io/backends": "b"`), "does not allow the annotation")
}

func checkImages(t *testing.T, w *harness.Workspace, syncer *harness.Cluster, suffix string) {
	const others = "registry-0123456789ab.apps.example.com/app:1"
	for text, refused := range map[string]bool{
		`containers: [{name: a, image: "registry` + suffix + `/app:1"}]`:                                                  false,
		`containers: [{name: a, image: "123456789012.dkr.ecr.example.com/app-0123456789ab.b/c:1"}]`:                       false,
		`containers: [{name: a, image: "` + others + `", imagePullPolicy: Always}]`:                                       false,
		`containers: [{name: a, image: "` + others + `"}]`:                                                                true,
		`containers: [{name: a, image: a}], initContainers: [{name: b, image: "` + others + `", imagePullPolicy: Never}]`: true,
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "image"}, Spec: corev1.PodSpec{ServiceAccountName: "vc-workspace"}}
		require.NoError(t, yaml.Unmarshal([]byte("{"+text+"}"), &pod.Spec))
		if _, err := syncer.CoreV1().Pods(w.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); refused {
			require.ErrorContains(t, err, others+" seems to be in the registry of another workspace", text)
		} else {
			require.NoError(t, err, text)
		}
	}
}

// checkBackends writes as vcluster's syncer does. Nothing serves these Ingresses, so their addresses are never dialled.
func checkBackends(t *testing.T, own *harness.Env, w *harness.Workspace, syncer *harness.Cluster, suffix string) {
	write := func(as *harness.Cluster, resource schema.GroupVersionResource, name, text string) error {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: "+resource.GroupVersion().String()+", "+text+"}"), &object.Object))
		object.SetName(name)
		object.SetLabels(map[string]string{"vcluster.loft.sh/managed-by": "workspace"})
		object.SetAnnotations(map[string]string{"vcluster.loft.sh/object-name": name, "vcluster.loft.sh/object-namespace": "default"})
		_, err := dynamic.NewForConfigOrDie(as.Config).Resource(resource).Namespace(w.Namespace).Apply(t.Context(), name, object, metav1.ApplyOptions{FieldManager: "test", Force: true})
		return err
	}
	services, endpoints := corev1.SchemeGroupVersion.WithResource("services"), corev1.SchemeGroupVersion.WithResource("endpoints")
	endpointSlices, ingresses := discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), networkingv1.SchemeGroupVersion.WithResource("ingresses")
	const (
		selecting    = `kind: Service, spec: {selector: {app: web}, ports: [{port: 80}]}`
		selectorless = `kind: Service, spec: {ports: [{port: 80}]}`
		external     = `kind: Service, spec: {type: ExternalName, externalName: elsewhere.invalid, selector: {app: web}}`
		addresses    = `kind: Endpoints, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]`
		slice        = `kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}]`
	)
	ingressTo := func(backends ...string) string {
		var paths []string
		for _, name := range backends {
			paths = append(paths, "{path: /"+name+", pathType: Prefix, backend: {service: {name: "+name+", port: {number: 80}}}}")
		}
		return "kind: Ingress, spec: {ingressClassName: shared, rules: [{host: b" + suffix + ", http: {paths: [" + strings.Join(paths, ", ") + "]}}]}"
	}

	// The Ingress comes first.
	require.NoError(t, write(syncer, ingresses, "first", ingressTo("web")))
	require.ErrorContains(t, write(syncer, services, "web", external), "an ExternalName Service stays inside")
	require.NoError(t, write(syncer, services, "web", selecting))
	require.ErrorContains(t, write(syncer, services, "web", external), "an ExternalName Service stays inside")
	require.ErrorContains(t, write(syncer, services, "web", selectorless), "keeps its selector")
	require.ErrorContains(t, write(syncer, endpoints, "web", addresses), "hand-made endpoints")
	require.ErrorContains(t, write(syncer, endpointSlices, "web", slice), "hand-made endpoints")
	require.NoError(t, write(syncer, endpointSlices, "empty", `kind: EndpointSlice, addressType: IPv4`))
	require.NoError(t, write(syncer, endpoints, "lock", `kind: Endpoints`))
	require.Contains(t, w.Run(t, "echo '{apiVersion: v1, metadata: {name: web}, "+addresses+"}' | kubectl apply -f - 2>&1"), "hand-made endpoints get no traffic")

	// The backends come first, as those do that are older than the policies.
	require.NoError(t, write(own.Host, services, "external", external))
	require.NoError(t, write(own.Host, services, "manual", selectorless))
	require.NoError(t, write(own.Host, endpointSlices, "manual", slice))
	require.NoError(t, write(syncer, services, "external", external), "an update that leaves the name alone")
	require.ErrorContains(t, write(syncer, services, "external", strings.Replace(external, "elsewhere", "other", 1)), "an ExternalName Service stays inside")
	for _, backend := range []string{"external", "manual"} {
		harness.Eventually(t, func(context.Context) error {
			if err := write(syncer, ingresses, "second", ingressTo("web", backend)); err == nil || !strings.Contains(err.Error(), "its Service "+backend+" must select pods") {
				return fmt.Errorf("the Ingress to %s was answered with: %w", backend, err)
			}
			return nil
		})
	}

	require.NoError(t, write(own.Host, ingresses, "older", ingressTo("external", "web", "manual")))
	require.NoError(t, write(own.Host, ingresses, "oldest", ingressTo("external")))
	require.Contains(t, w.Start(t).Told(), "The Ingress default/older no longer serves")
	older, err := own.Host.NetworkingV1().Ingresses(w.Namespace).Get(t.Context(), "older", metav1.GetOptions{})
	require.NoError(t, err)
	require.Len(t, older.Spec.Rules[0].HTTP.Paths, 1)
	require.Equal(t, "/web", older.Spec.Rules[0].HTTP.Paths[0].Path)
	oldest, err := own.Host.NetworkingV1().Ingresses(w.Namespace).Get(t.Context(), "oldest", metav1.GetOptions{})
	require.NoError(t, err)
	require.Nil(t, oldest.Spec.Rules[0].HTTP)
	emptied, err := own.Host.DiscoveryV1().EndpointSlices(w.Namespace).Get(t.Context(), "manual", metav1.GetOptions{})
	require.NoError(t, err)
	require.Empty(t, emptied.Endpoints)
}
