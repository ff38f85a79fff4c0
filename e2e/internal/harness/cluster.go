package harness

import (
	"net"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/network"
	"github.com/coder-vcluster/provisionerd/e2e/internal/pki"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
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

// ClusterAt returns the clients for an address and credentials.
func ClusterAt(t T, config *rest.Config) *Cluster {
	t.Helper()
	cluster, err := newCluster(rest.CopyConfig(config))
	must(t, err)
	return cluster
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

// RunningPods leaves out the pods that have ended. A stop does not wait for the kubelet to remove their objects.
func (c *Cluster) RunningPods(t T, namespace string) []corev1.Pod {
	t.Helper()
	return slices.DeleteFunc(c.Pods(t, namespace), func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil && (pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed)
	})
}

// Apply applies YAML documents server-side.
func (c *Cluster) Apply(t T, manifest string) {
	t.Helper()
	objects, err := kube.Decode(manifest)
	must(t, err)
	must(t, kube.Apply(t.Context(), c.Dynamic, "e2e", objects...))
}

// ProxyHost puts a handler in front of the management cluster's API server, and returns the path
// of a daemon's kubeconfig that leads through it. Port forwards pass as one request each.
func (e *Env) ProxyHost(t T, wrap sandbox.Middleware) string {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", e.Kubeconfig)
	must(t, err)
	upstream := rest.CopyConfig(config)
	authority, err := pki.Authority(filepath.Join(e.WriteFiles(t, nil), "ca"))
	must(t, err)
	address, stop := sandbox.Proxy(wrap, func() (pki.Pair, *rest.Config) { return authority, upstream }, "127.0.0.1")
	t.Cleanup(stop)
	config.Host, config.CAFile, config.CAData, config.ServerName = "https://"+address, "", authority.Cert, ""
	return e.WriteKubeconfig(t, config)
}

// WriteKubeconfig returns the path of a kubeconfig for a client's address and credentials.
func (e *Env) WriteKubeconfig(t T, config *rest.Config) string {
	t.Helper()
	path := filepath.Join(e.WriteFiles(t, nil), "kubeconfig")
	must(t, clientcmd.WriteToFile(kube.Kubeconfig(config), path))
	return path
}

// ListenFor returns a local address that leads to a Service of the management cluster.
func (e *Env) ListenFor(t T, service string) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if upstream, err := e.network.Dial(t.Context(), "tcp", service); err == nil {
					defer upstream.Close()
					network.Splice(client, upstream)
				}
			}()
		}
	}()
	return listener.Addr().String()
}
