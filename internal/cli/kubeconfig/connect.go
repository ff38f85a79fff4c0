package kubeconfig

import (
	"context"
	"net"
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Config returns how a client reaches the cluster at its published address.
func (w *Workspace) Config() *rest.Config {
	return &rest.Config{Host: w.server, BearerToken: w.Token, TLSClientConfig: rest.TLSClientConfig{CAData: w.authority, ServerName: w.serverName}}
}

// Layout returns the names in the workspace's cluster.
func (w *Workspace) Layout() spec.Layout {
	layout := spec.Layout{WorkspaceID: w.ID.String()}
	if w.namespace != "" {
		layout.Kind = spec.KindExisting
	}
	return layout
}

// Route has a config's connections go through the tunnel, with no local port. They last until hangUp, whatever becomes of ctx.
func (t *Tunnel) Route(ctx context.Context, config *rest.Config) (hangUp func(), _ error) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	hangUp = func() {
		cancel()
		t.running.Wait()
	}
	config.Host, config.ServerName = "https://"+innerHost, ""
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.Dial = func(context.Context, string, string) (net.Conn, error) { return t.dial(lasting) }

	defer context.AfterFunc(ctx, cancel)()
	probe, err := t.dial(lasting)
	if err != nil {
		hangUp()
		return nil, err
	}
	return hangUp, probe.Close()
}
