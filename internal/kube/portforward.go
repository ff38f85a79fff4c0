package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"

	"github.com/coder/websocket"
	"k8s.io/client-go/rest"
)

// DialFunc opens a connection, as [rest.Config] wants it.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// channelProtocol is the WebSocket protocol that an API server passes on to the node as it is.
const channelProtocol = "v4.channel.k8s.io"

// The first byte of each message names its channel.
const (
	dataChannel  = 0
	errorChannel = 1
)

// PortForward returns a dialer that reaches a pod's port through the API
// server, whatever address it is given. It opens no local port, and each
// connection has a tunnel of its own, so a dropped one is simply dialled again.
//
// It speaks the kubelet's WebSocket protocol. client-go has only SPDY, whose
// header compression takes 0.9 MiB for each connection, and so for each build.
func PortForward(config *rest.Config, namespace, pod string, port int) DialFunc {
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		socket, err := dialSocket(ctx, config, Pods.Key(namespace, pod), "portforward", url.Values{"ports": {strconv.Itoa(port)}}, channelProtocol)
		if err != nil {
			return nil, fmt.Errorf("forward a port to pod %s/%s: %w", namespace, pod, err)
		}
		// The connection outlasts its dial.
		ctx = context.WithoutCancel(ctx)
		return &tunnel{Conn: websocket.NetConn(ctx, socket.Conn, websocket.MessageBinary), socket: socket.Conn}, nil
	}
}

// tunnel is the data channel of a port forward. Conn gives it addresses and deadlines.
type tunnel struct {
	net.Conn
	socket  *websocket.Conn
	message io.Reader
	greeted [2]bool
}

func (t *tunnel) Write(data []byte) (int, error) {
	if _, err := t.Conn.Write(append([]byte{dataChannel}, data...)); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (t *tunnel) Read(data []byte) (int, error) {
	for {
		if t.message == nil {
			if err := t.next(); err != nil {
				return 0, err
			}
		}
		n, err := t.message.Read(data)
		if errors.Is(err, io.EOF) {
			t.message, err = nil, nil
		}
		if n > 0 || err != nil || len(data) == 0 {
			return n, err
		}
	}
}

// next finds the next message with data. Each channel's first holds only the port's number.
func (t *tunnel) next() error {
	for {
		_, message, err := t.socket.Reader(context.Background())
		if err != nil {
			return err
		}
		var channel [1]byte
		if _, err := io.ReadFull(message, channel[:]); err != nil || channel[0] > errorChannel {
			return errors.New("the port forward sent a malformed message")
		}
		if t.greeted[channel[0]] && channel[0] == dataChannel {
			t.message = message
			return nil
		}
		text, err := io.ReadAll(message)
		if err != nil {
			return err
		}
		if t.greeted[channel[0]] {
			return errors.New(string(text))
		}
		t.greeted[channel[0]] = true
	}
}

// Close does not wait for the other side's farewell.
func (t *tunnel) Close() error { return t.socket.CloseNow() }
