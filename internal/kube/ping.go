package kube

import (
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// pingAfter is how long a short-lived connection is silent before it is checked.
const pingAfter = 2 * time.Second

// ShortLived prepares a config whose transport serves one build. HTTP/2's timer
// for pings keeps a closed connection in memory until it fires, by default for 30 s.
// At 50 KiB for each build, that adds up in a burst, so this shortens the timer.
func ShortLived(config *rest.Config) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		for layer := next; ; {
			switch transport := layer.(type) {
			case utilnet.RoundTripperWrapper:
				layer = transport.WrappedRoundTripper()
				continue
			case *http.Transport:
				transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter}
			}
			return next
		}
	})
}
