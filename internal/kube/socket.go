package kube

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/coder/websocket"
	"k8s.io/client-go/rest"
)

// socket is a WebSocket to one of a pod's subresources.
type socket struct {
	*websocket.Conn
	wire *wire
}

func dialSocket(ctx context.Context, config *rest.Config, pod Key, subresource string, query url.Values, protocol string) (socket, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return socket{}, err
	}
	location := server.JoinPath("/api/v1/namespaces", pod.Namespace, "pods", pod.Name, subresource)
	location.RawQuery = query.Encode()
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return socket{}, err
	}
	under := &wire{transport: transport}
	//nolint:bodyclose // The library has closed it, and keeps the start of a refusal.
	conn, response, err := websocket.Dial(ctx, location.String(), &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: under}, Subprotocols: []string{protocol},
	})
	if err != nil && response != nil && response.Body != nil {
		text, _ := io.ReadAll(response.Body)
		return socket{}, fmt.Errorf("%s: %s", response.Status, text)
	}
	return socket{conn, under}, err
}

// sendWhole sends a message in one write. The library alone would make one for every 4 KiB,
// and each is a packet to every tunnel on the way.
func (s socket) sendWhole(ctx context.Context, message []byte) error {
	s.wire.hold()
	if err := s.Write(ctx, websocket.MessageBinary, message); err != nil {
		return err
	}
	return s.wire.release()
}

// wire is the connection under a WebSocket. It puts itself there as the handshake's transport.
type wire struct {
	transport http.RoundTripper
	io.ReadWriteCloser

	mu      sync.Mutex
	holding bool
	held    bytes.Buffer
}

func (w *wire) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if upgraded, ok := response.Body.(io.ReadWriteCloser); ok {
		w.ReadWriteCloser, response.Body = upgraded, w
	}
	return response, nil
}

func (w *wire) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.holding {
		return w.held.Write(data)
	}
	return w.ReadWriteCloser.Write(data)
}

// hold keeps back what is written, until release.
func (w *wire) hold() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holding = true
}

func (w *wire) release() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holding = false
	_, err := w.held.WriteTo(w.ReadWriteCloser)
	return err
}
