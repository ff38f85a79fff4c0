package node

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"

	"github.com/coder/websocket"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/coder-vcluster/provisionerd/e2e/internal/network"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// LogsRoute is where an API server asks a kubelet for a container's log.
const LogsRoute = "GET /containerLogs/{namespace}/{pod}/{container}"

// PortForwardRoute is where an API server asks a kubelet to forward a port.
const PortForwardRoute = "/portForward/{namespace}/{pod}"

func (n *Node) kubelet() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(LogsRoute, n.logs)
	mux.HandleFunc(ExecRoute, n.exec)
	mux.Handle(PortForwardRoute, PortForward(func(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
		conn, err := n.Dial(ctx, namespace, pod, port)
		if detour, ok := n.Detours.Load(namespace); ok && err == nil {
			conn.Close()
			return new(net.Dialer).DialContext(ctx, "tcp", detour.(string))
		}
		return conn, err
	}))
	return mux
}

func (n *Node) logs(w http.ResponseWriter, r *http.Request) {
	worker, err := n.worker(r.PathValue("namespace"), r.PathValue("pod"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	data, _ := os.ReadFile(n.Scope.LogFile(worker.logName(r.PathValue("container")))) // absent until something is written
	text := string(data)
	if lines, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
		text = process.Tail(text, lines) + "\n"
	}
	_, _ = io.WriteString(w, text)
}

// PortForward forwards the connections that it dials.
type PortForward func(ctx context.Context, namespace, pod string, port int32) (net.Conn, error)

// ServeHTTP serves a WebSocket, or an SPDY session in which each connection is an error stream and then a data stream.
func (dial PortForward) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "websocket" {
		dial.serveWebSocket(w, r)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return // Handshake has answered
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	var errorStreams sync.Map
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		id := stream.Headers().Get(corev1.PortForwardRequestIDHeader)
		if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			errorStreams.Store(id, stream)
			return nil
		}
		go func() {
			<-replied
			defer stream.Close()
			failures := io.Discard
			if s, ok := errorStreams.LoadAndDelete(id); ok {
				defer s.(httpstream.Stream).Close()
				failures = s.(httpstream.Stream)
			}
			port, _ := strconv.ParseInt(stream.Headers().Get(corev1.PortHeader), 10, 32) // nothing listens on port 0
			conn, err := dial(ctx, r.PathValue("namespace"), r.PathValue("pod"), int32(port))
			if err != nil {
				_, _ = io.WriteString(failures, "error forwarding port: "+err.Error())
				return
			}
			defer conn.Close()
			network.Splice(conn, stream)
		}()
		return nil
	})
	if session != nil {
		defer session.Close()
		<-session.CloseChan()
	}
}

// serveWebSocket serves one connection. A message begins with its channel, 0 for data
// and 1 for errors, and each channel begins with the port.
func (dial PortForward) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"v4.channel.k8s.io"}})
	if err != nil {
		return // Accept has answered
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	defer socket.CloseNow() //nolint:errcheck // It may be closed already.
	socket.SetReadLimit(-1)
	send := func(channel byte, data []byte) bool {
		return socket.Write(ctx, websocket.MessageBinary, append([]byte{channel}, data...)) == nil
	}
	port, _ := strconv.ParseUint(r.FormValue("port"), 10, 16) // nothing listens on port 0
	for channel := range byte(2) {
		send(channel, binary.LittleEndian.AppendUint16(nil, uint16(port)))
	}
	conn, err := dial(ctx, r.PathValue("namespace"), r.PathValue("pod"), int32(port))
	if err != nil {
		send(1, []byte("error forwarding port: "+err.Error()))
		return
	}
	go func() {
		defer conn.Close()
		for _, message, err := socket.Read(ctx); err == nil; _, message, err = socket.Read(ctx) {
			_, _ = conn.Write(message[1:]) // The reader below sees a failure.
		}
	}()
	for buffer := make([]byte, 32<<10); ; {
		if n, err := conn.Read(buffer); err != nil || !send(0, buffer[:n]) {
			return
		}
	}
}
