package kube

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c countingConn) Write(data []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(data)
}

func TestALargeMessageTakesOneWriteAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	received := make(chan []byte, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(received)
		conn, err := websocket.Accept(w, r, nil)
		for err == nil {
			var message []byte
			if _, message, err = conn.Read(r.Context()); err == nil {
				received <- message
			}
		}
	}))
	defer server.Close()
	var writes atomic.Int32
	config := &rest.Config{Host: server.URL, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countingConn{conn, &writes}, err
	}}
	socket, err := dialSocket(t.Context(), config, Pods.Key("a", "b"), "exec", nil, "protocol")
	require.NoError(t, err)
	defer socket.CloseNow() //nolint:errcheck // The test is over.

	writes.Store(0)
	large := bytes.Repeat([]byte("large"), 6000)
	require.NoError(t, socket.sendWhole(t.Context(), large))
	require.Equal(t, large, <-received)
	require.EqualValues(t, 1, writes.Load())

	require.NoError(t, socket.Write(t.Context(), websocket.MessageBinary, []byte("small")))
	require.Equal(t, "small", string(<-received))
}
