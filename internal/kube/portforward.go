package kube

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// DialFunc opens a connection, as [rest.Config] wants it.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// PortForward returns a dialer that reaches a pod's port through the API
// server, whatever address it is given. It opens no local port, and each
// connection has a tunnel of its own, so a dropped one is simply dialled again.
func PortForward(config *rest.Config, namespace, pod string, port int) DialFunc {
	return func(context.Context, string, string) (net.Conn, error) {
		tunnel, err := dialTunnel(config, namespace, pod)
		if err != nil {
			return nil, fmt.Errorf("forward a port to pod %s/%s: %w", namespace, pod, err)
		}
		stream, err := openStream(tunnel, port)
		if err != nil {
			tunnel.Close()
			return nil, fmt.Errorf("forward a port to pod %s/%s: %w", namespace, pod, err)
		}
		// A pipe has the deadlines that a stream lacks.
		near, far := net.Pipe()
		relay := func(to io.Writer, from io.Reader) {
			_, _ = io.Copy(to, from) // The other end sees any failure as a closed connection.
			far.Close()
			tunnel.Close()
		}
		go relay(stream, far)
		go relay(far, stream)
		return near, nil
	}
}

func dialTunnel(config *rest.Config, namespace, pod string) (httpstream.Connection, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	location := server.JoinPath("/api/v1/namespaces", namespace, "pods", pod, "portforward")
	if location.Path[0] != '/' {
		location.Path = "/" + location.Path
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(location, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, location)
	tunnel, _, err := portforward.NewFallbackDialerForStreaming(websocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	return tunnel, err
}

// openStream returns the data stream. The kubelet wants an error stream beside it.
func openStream(tunnel httpstream.Connection, port int) (httpstream.Stream, error) {
	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(headers)
	}
	failures, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	failures.Close()
	go func() {
		if n, _ := io.Copy(io.Discard, failures); n > 0 {
			tunnel.Close()
		}
	}()
	return open(corev1.StreamTypeData)
}
