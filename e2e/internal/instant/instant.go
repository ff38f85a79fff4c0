// Package instant stands in for everything behind the management cluster's API
// server, and answers at once. What a benchmark then measures is the provisioner.
package instant

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/node"
)

const name = "workspace"

var selector = map[string]string{"app": "vcluster", "release": name}

// Node does the work of the controller manager, a node and each vcluster.
type Node struct {
	host *kube.ControlPlane
	// clusters maps a host namespace to its http.Handler.
	clusters sync.Map

	mu   sync.Mutex
	held chan struct{}
	// behind, if set, serves each new cluster in place of one in memory.
	behind http.Handler
}

// Start runs the node until ctx ends.
func Start(ctx context.Context, host *kube.ControlPlane) (*Node, error) {
	n := &Node{host: host}
	n.Hold()()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cluster, _ := n.clusters.Load(strings.TrimPrefix(r.Host, name+"."))
		cluster.(http.Handler).ServeHTTP(w, r)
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
				log.Print("instant node: ", err)
			}
		}()
	}
	scale := func(item any) { run(func() error { return n.scale(ctx, item.(*appsv1.StatefulSet)) }) }
	sets := informers.NewSharedInformerFactory(host.Client, 0).Apps().V1().StatefulSets().Informer()
	_, err := sets.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: scale, UpdateFunc: func(_, item any) { scale(item) }})
	go sets.RunWithContext(ctx)
	return n, errors.Join(err, host.RegisterNode(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, kubelet))
}

// Hold keeps the builds of new clusters waiting for their pods, until release is called.
func (n *Node) Hold() (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	held := make(chan struct{})
	n.held = held
	return func() { close(held) }
}

// Use makes a real API server that of each new cluster.
func (n *Node) Use(config *rest.Config) error {
	transport, transportErr := rest.TransportFor(config)
	address, err := url.Parse(config.Host)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.behind = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(address) }, Transport: transport, FlushInterval: -1}
	return errors.Join(transportErr, err)
}

// serve gives a namespace its cluster, with a volume and a kubeconfig, unless it has them.
func (n *Node) serve(ctx context.Context, namespace string) error {
	n.mu.Lock()
	cluster := cmp.Or[http.Handler](n.behind, newAPI(n.held))
	n.mu.Unlock()
	if _, known := n.clusters.LoadOrStore(namespace, cluster); known {
		return nil
	}
	admin, adminErr := n.host.CA.Client("nobody")
	config := *n.host.Config
	config.BearerToken, config.CertData, config.KeyData = "", admin.Cert, admin.Key
	kubeconfig, writeErr := clientcmd.Write(kube.Kubeconfig(&config))
	login := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "vc-" + name}, Data: map[string][]byte{"config": kubeconfig}}
	_, err := n.host.Client.CoreV1().Secrets(namespace).Create(ctx, login, metav1.CreateOptions{})
	_, claimErr := n.host.Client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "data-" + name + "-0"},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: namespace, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("5Gi")}},
		},
	}, metav1.CreateOptions{})
	return errors.Join(adminErr, writeErr, err, claimErr)
}

func controlPlane() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-0", Labels: selector},
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "syncer", Image: "instant"}}},
	}
}

func (n *Node) scale(ctx context.Context, set *appsv1.StatefulSet) error {
	if set.Status.ObservedGeneration == set.Generation {
		return nil
	}
	pods, pod := n.host.Client.CoreV1().Pods(set.Namespace), controlPlane()
	if *set.Spec.Replicas == 0 {
		return pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
	}
	if err := n.serve(ctx, set.Namespace); err != nil {
		return err
	}
	if _, err := pods.Get(ctx, pod.Name, metav1.GetOptions{}); err != nil {
		_, createErr := pods.Create(ctx, &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, metav1.CreateOptions{})
		_, err := pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status")
		if err := errors.Join(createErr, err); err != nil {
			return err
		}
	}
	observed := fmt.Appendf(nil, `{"status":{"observedGeneration":%d}}`, set.Generation)
	_, err := n.host.Client.AppsV1().StatefulSets(set.Namespace).Patch(ctx, name, types.MergePatchType, observed, metav1.PatchOptions{}, "status")
	return err
}
