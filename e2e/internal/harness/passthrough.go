package harness

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"

	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// Passthrough is a real proxy, Traefik, that routes TLS by its server name and does not open it.
type Passthrough struct{ address string }

// StartPassthrough routes a public host to a Service, given as NAME.NAMESPACE:PORT.
func (e *Env) StartPassthrough(t T, host, service string) Passthrough {
	t.Helper()
	dir := e.WriteFiles(t, map[string]string{"routes.yaml": fmt.Sprintf(`
tcp:
  routers: {cluster: {rule: "HostSNI(%s)", service: cluster, tls: {passthrough: true}}}
  services: {cluster: {loadBalancer: {servers: [{address: %q}]}}}
`, "`"+host+"`", e.ListenFor(t, service))})
	port, err := process.FreePort(t.Context())
	must(t, err)
	address := process.Loopback(port)
	proxy, err := e.Scope.Start(process.Command{Name: "traefik-" + host, Args: []string{
		Tool(t, "traefik"), "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--entryPoints.tls.address=" + address, "--providers.file.filename=" + filepath.Join(dir, "routes.yaml"),
	}})
	must(t, err)
	t.Cleanup(proxy.Kill)
	must(t, proxy.Await(t.Context(), kube.Listening(address)))
	return Passthrough{address}
}

// Connect stands in for public DNS alone: the client sends the name in its config, and verifies it.
func (p Passthrough) Connect(t T, config *rest.Config) *Cluster {
	t.Helper()
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, p.address)
	}
	cluster, err := newCluster(config)
	must(t, err)
	return cluster
}
