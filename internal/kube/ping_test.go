package kube

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

func TestShortLivedReachesTheTransportUnderClientGosWrappers(t *testing.T) {
	t.Parallel()
	config := &rest.Config{Host: "https://cluster.invalid", BearerToken: "token", Proxy: http.ProxyFromEnvironment}
	ShortLived(config)
	client, err := New(config)
	require.NoError(t, err)

	layer := client.http.Transport
	for wrapper, ok := layer.(utilnet.RoundTripperWrapper); ok; wrapper, ok = layer.(utilnet.RoundTripperWrapper) {
		layer = wrapper.WrappedRoundTripper()
	}
	require.IsType(t, &http.Transport{}, layer)
	require.Equal(t, &http.HTTP2Config{SendPingTimeout: pingAfter}, layer.(*http.Transport).HTTP2)
}
