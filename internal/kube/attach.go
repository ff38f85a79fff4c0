package kube

import (
	"context"
	"net/http"

	"github.com/coder/websocket"
)

// Runs says whether a container runs at this moment. A node lets one attach
// to no other, and for that asks its runtime, not the pod's status.
func (c *Client) Runs(ctx context.Context, namespace, pod, container string) bool {
	location := c.rest.Get().AbsPath("/api/v1/namespaces", namespace, "pods", pod, "attach").
		Param("container", container).Param("stdout", "true").URL()
	//nolint:bodyclose // The library has closed it.
	socket, _, err := websocket.Dial(ctx, location.String(), &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: c.http.Transport}, Subprotocols: []string{channelProtocol},
	})
	if err != nil {
		return false
	}
	_ = socket.CloseNow() // The answer is in.
	return true
}
