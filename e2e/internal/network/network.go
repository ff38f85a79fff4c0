// Package network does the work of cluster DNS and kube-proxy for a program
// outside the cluster: it connects to a Service by its name or cluster IP, and to nothing else.
package network

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// PodDialer connects to a port of a pod.
type PodDialer func(ctx context.Context, namespace, pod string, port int32) (net.Conn, error)

// Network is a cluster's Service network.
type Network struct {
	Client  kubernetes.Interface
	DialPod PodDialer
	// Outside maps HOST:PORT to the local address of a server that stands in for it.
	Outside map[string]string
}

// Dial connects to a ready pod behind NAME.NAMESPACE[.svc[.cluster.local]]:PORT or IP:PORT.
func (n Network) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	if local := n.Outside[address]; local != "" {
		return new(net.Dialer).DialContext(ctx, "tcp", local)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	service, err := n.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	pods, err := n.Client.CoreV1().Pods(service.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(service.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	portIndex := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return strconv.Itoa(int(p.Port)) == port })
	podIndex := slices.IndexFunc(pods.Items, ready)
	if portIndex < 0 || podIndex < 0 {
		return nil, fmt.Errorf("dial tcp %s: connect: connection refused", address)
	}
	return n.DialPod(ctx, service.Namespace, pods.Items[podIndex].Name, service.Spec.Ports[portIndex].TargetPort.IntVal)
}

// Route makes a client's connections go through the network, and returns its config.
func (n Network) Route(config *rest.Config) *rest.Config {
	config.Dial = n.Dial
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return config
}

func (n Network) lookup(ctx context.Context, host string) (*corev1.Service, error) {
	selector := "spec.clusterIP=" + host
	if net.ParseIP(host) == nil {
		name, namespace, _ := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(host, ".cluster.local"), ".svc"), ".")
		selector = "metadata.name=" + name + ",metadata.namespace=" + namespace
	}
	services, err := n.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return nil, err
	}
	if len(services.Items) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return &services.Items[0], nil
}

func ready(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// ServeHTTP is a proxy for HTTPS_PROXY, by which other processes join the network.
func (n Network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "the sandbox has no route to "+r.Host, http.StatusBadGateway)
		return
	}
	upstream, err := n.Dial(r.Context(), "tcp", r.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer upstream.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		Splice(client, upstream)
	}
}

// Splice copies both ways until either side ends. The caller closes both.
func Splice(a, b io.ReadWriter) {
	done := make(chan struct{}, 2)
	pump := func(to, from io.ReadWriter) {
		_, _ = io.Copy(to, from) // an error is one more way to end
		done <- struct{}{}
	}
	go pump(a, b)
	go pump(b, a)
	<-done
}
