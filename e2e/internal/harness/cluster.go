package harness

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
)

// Cluster holds the clients of one identity in one cluster.
type Cluster struct {
	kubernetes.Interface
	Dynamic dynamic.Interface
	Config  *rest.Config
}

func newCluster(config *rest.Config) (*Cluster, error) {
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(config)
	return &Cluster{Interface: typed, Dynamic: untyped, Config: config}, err
}

// Connect uses a kubeconfig as a pod of the management cluster would: at the address it names, with TLS verified.
func (e *Env) Connect(t T, kubeconfig string) *Cluster {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	must(t, err)
	cluster, err := newCluster(e.network.Route(config))
	must(t, err)
	return cluster
}

// Pods lists a namespace's pods.
func (c *Cluster) Pods(t T, namespace string) []corev1.Pod {
	t.Helper()
	pods, err := c.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	return pods.Items
}

// Apply applies YAML documents server-side.
func (c *Cluster) Apply(t T, manifest string) {
	t.Helper()
	objects, err := kube.Decode(manifest)
	must(t, err)
	must(t, kube.Apply(t.Context(), c.Dynamic, "e2e", objects...))
}

// ProxyHost puts a handler in front of the sandbox's API server, and returns the path
// of a daemon's kubeconfig that leads through it. Port forwards pass as one request each.
func (e *Env) ProxyHost(t T, wrap func(next http.Handler) http.Handler) string {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", e.Kubeconfig)
	must(t, err)
	upstream, err := url.Parse(config.Host)
	must(t, err)
	trust, err := rest.TLSConfigFor(config)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = &http.Transport{TLSClientConfig: trust}, -1, log.New(io.Discard, "", 0)

	pair, err := e.Sandbox.Host.CA.Server("127.0.0.1")
	must(t, err)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	must(t, err)
	server := httptest.NewUnstartedServer(wrap(proxy))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, proxy.ErrorLog
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})

	config.Host = server.URL
	path := filepath.Join(e.WriteFiles(t, nil), "kubeconfig")
	must(t, clientcmd.WriteToFile(kube.Kubeconfig(config), path))
	return path
}
