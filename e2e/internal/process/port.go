package process

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
)

// FreePort finds a loopback port for a child that cannot be handed a listener.
// It stays below the kernel's own range, where any outgoing connection could
// take the port before the child does.
func FreePort(ctx context.Context) (int, error) {
	var err error
	for range 100 {
		port := 12000 + rand.IntN(18000)
		var l net.Listener
		if l, err = new(net.ListenConfig).Listen(ctx, "tcp", Loopback(port)); err == nil {
			return port, l.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// Loopback is the address of a local port.
func Loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
