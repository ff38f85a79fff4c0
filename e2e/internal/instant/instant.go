// Package instant stands in for everything behind the management cluster's API
// server, and answers at once. What a benchmark then measures is the provisioner.
package instant

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/node"
)

const name = "workspace"

var (
	vclusters = schema.GroupVersionResource{Group: "infrastructure.cluster.x-k8s.io", Version: "v1alpha1", Resource: "vclusters"}
	bindings  = schema.GroupVersionResource{Group: "addons.cluster.x-k8s.io", Version: "v1beta2", Resource: "clusterresourcesetbindings"}
	selector  = map[string]string{"app": "vcluster", "release": name}
)

// Provider does the work of the vcluster provider, Cluster API, the controller manager and a node.
type Provider struct {
	host    *kube.ControlPlane
	dynamic dynamic.Interface
	// clusters maps a host namespace to its *api.
	clusters sync.Map

	mu   sync.Mutex
	held chan struct{}
}

// Start runs the provider until ctx ends.
func Start(ctx context.Context, host *kube.ControlPlane) (*Provider, error) {
	p := &Provider{host: host, dynamic: dynamic.NewForConfigOrDie(host.Config)}
	p.Hold()()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cluster, _ := p.clusters.Load(strings.TrimPrefix(r.Host, name+"."))
		cluster.(*api).ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.TLS = true, &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := host.CA.Server(hello.ServerName)
		cert, parseErr := tls.X509KeyPair(pair.Cert, pair.Key)
		return &cert, errors.Join(err, parseErr)
	}}
	server.StartTLS()
	context.AfterFunc(ctx, server.Close)
	kubelet := http.NewServeMux()
	kubelet.Handle(node.PortForwardRoute, node.PortForward(func(ctx context.Context, _, _ string, _ int32) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}))

	run := func(work func() error) {
		go func() {
			if err := work(); err != nil && ctx.Err() == nil {
				log.Print("instant provider: ", err)
			}
		}()
	}
	scale := func(item any) { run(func() error { return p.scale(ctx, item.(*appsv1.StatefulSet)) }) }
	made := dynamicinformer.NewFilteredDynamicInformer(p.dynamic, vclusters, "", 0, nil, nil).Informer()
	sets := informers.NewSharedInformerFactory(host.Client, 0).Apps().V1().StatefulSets().Informer()
	_, madeErr := made.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(item any) { run(func() error { return p.install(ctx, item.(*object)) }) }})
	_, setsErr := sets.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: scale, UpdateFunc: func(_, item any) { scale(item) }})
	go made.RunWithContext(ctx)
	go sets.RunWithContext(ctx)
	return p, errors.Join(madeErr, setsErr, host.RegisterNode(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, kubelet))
}

// Hold keeps the builds of new clusters waiting for their pods, until release is called.
func (p *Provider) Hold() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := make(chan struct{})
	p.held = held
	return func() { close(held) }
}

func (p *Provider) install(ctx context.Context, v *object) error {
	if v.GetLabels()["com.coder.workspace.id"] == "" {
		return nil // Terraform's, which waits for nothing.
	}
	namespace := v.GetNamespace()
	p.mu.Lock()
	cluster := &api{objects: map[string]*object{}, watchers: map[chan<- event]bool{}, held: p.held}
	p.mu.Unlock()
	secrets := p.host.Client.CoreV1().Secrets(namespace)
	payload, err := secrets.Get(ctx, "agent", metav1.GetOptions{})
	if err != nil {
		return err
	}
	agents, decodeErr := kube.Decode(string(payload.Data["objects.yaml"]))
	for _, o := range agents {
		cluster.put(o)
	}
	p.clusters.Store(namespace, cluster)

	admin, adminErr := p.host.CA.Client("nobody")
	config := *p.host.Config
	config.BearerToken, config.CertData, config.KeyData = "", admin.Cert, admin.Key
	kubeconfig, writeErr := clientcmd.Write(kube.Kubeconfig(&config))
	binding := &object{Object: map[string]any{
		"apiVersion": bindings.GroupVersion().String(), "kind": "ClusterResourceSetBinding", "metadata": map[string]any{"name": name},
		"spec": map[string]any{"clusterName": name, "bindings": []any{map[string]any{"clusterResourceSetName": "agent", "resources": []any{
			map[string]any{"kind": "Secret", "name": "agent", "applied": true, "hash": fmt.Sprintf("sha256:%x", sha256.Sum256(payload.Data["objects.yaml"]))},
		}}}},
	}}
	_, setErr := p.host.Client.AppsV1().StatefulSets(namespace).Create(ctx, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: controlPlane()},
	}, metav1.CreateOptions{})
	_, loginErr := secrets.Patch(ctx, name+"-kubeconfig", types.MergePatchType, fmt.Appendf(nil, `{"stringData":{"value":%q}}`, kubeconfig), metav1.PatchOptions{})
	_, statusErr := p.dynamic.Resource(vclusters).Namespace(namespace).Patch(ctx, name, types.MergePatchType, []byte(`{"status":{"observedGeneration":1}}`), metav1.PatchOptions{}, "status")
	_, bindingErr := p.dynamic.Resource(bindings).Namespace(namespace).Create(ctx, binding, metav1.CreateOptions{})
	return errors.Join(decodeErr, adminErr, writeErr, setErr, loginErr, statusErr, bindingErr)
}

func controlPlane() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-0", Labels: selector},
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "syncer", Image: "instant"}}},
	}
}

func (p *Provider) scale(ctx context.Context, set *appsv1.StatefulSet) error {
	if set.Status.ObservedGeneration == set.Generation {
		return nil
	}
	pods, pod := p.host.Client.CoreV1().Pods(set.Namespace), controlPlane()
	if *set.Spec.Replicas == 0 {
		return pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
	}
	if _, err := pods.Get(ctx, pod.Name, metav1.GetOptions{}); err != nil {
		_, createErr := pods.Create(ctx, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, metav1.CreateOptions{})
		_, err := pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status")
		if err := errors.Join(createErr, err); err != nil {
			return err
		}
	}
	observed := fmt.Appendf(nil, `{"status":{"observedGeneration":%d}}`, set.Generation)
	_, err := p.host.Client.AppsV1().StatefulSets(set.Namespace).Patch(ctx, name, types.MergePatchType, observed, metav1.PatchOptions{}, "status")
	return err
}
