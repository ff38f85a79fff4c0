package network

import (
	"context"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

// PortForward reaches pods through the API server, with one forward for each connection.
func PortForward(config *rest.Config, client kubernetes.Interface) PodDialer {
	return func(_ context.Context, namespace, pod string, port int32) (net.Conn, error) {
		transport, upgrader, err := spdy.RoundTripperFor(config)
		if err != nil {
			return nil, err
		}
		url := client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("portforward").URL()
		session, _, err := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url).Dial(portforward.PortForwardProtocolV1Name)
		if err != nil {
			return nil, err
		}
		header := func(streamType string) http.Header {
			h := http.Header{}
			h.Set(corev1.StreamType, streamType)
			h.Set(corev1.PortHeader, strconv.Itoa(int(port)))
			h.Set(corev1.PortForwardRequestIDHeader, "0")
			return h
		}
		if _, err := session.CreateStream(header(corev1.StreamTypeError)); err != nil {
			_ = session.Close()
			return nil, err
		}
		data, err := session.CreateStream(header(corev1.StreamTypeData))
		if err != nil {
			_ = session.Close()
			return nil, err
		}
		near, far := net.Pipe()
		go func() {
			defer session.Close()
			defer far.Close()
			Splice(far, data)
		}()
		return near, nil
	}
}
