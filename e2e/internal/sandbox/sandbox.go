// Package sandbox assembles a management cluster that needs neither root nor Docker:
// real etcd, Kubernetes and Cluster API, and stand-ins for the node and the vcluster provider.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"k8s.io/client-go/dynamic"

	"github.com/coder-vcluster/provisionerd/e2e/internal/capi"
	"github.com/coder-vcluster/provisionerd/e2e/internal/instant"
	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/network"
	"github.com/coder-vcluster/provisionerd/e2e/internal/node"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
	"github.com/coder-vcluster/provisionerd/e2e/internal/tools"
	"github.com/coder-vcluster/provisionerd/e2e/internal/vcluster"
)

// Sandbox is a running management cluster.
type Sandbox struct {
	Host     *kube.ControlPlane
	Provider *vcluster.Provider
	// Instant is set, in place of Provider and all controllers, in a sandbox for benchmarks.
	Instant  *instant.Provider
	Network  network.Network
	Binaries kube.Binaries
	// ProxyEnv lets a process reach the cluster's Services and loopback, and nothing else.
	ProxyEnv []string
	// Path is the PATH of every pod, which has kubectl.
	Path string
	// Agent is the path of the stand-in for Coder's agent.
	Agent string

	node *node.Node
	// inner maps a host namespace to its workspace's latest API server.
	inner sync.Map
}

// Start builds what is missing and starts it all. The stand-ins end with ctx, and the processes with the scope.
func Start(ctx context.Context, scope *process.Scope, checkout process.Checkout, progress io.Writer, instantly bool) (_ *Sandbox, err error) {
	s := &Sandbox{}
	if s.Binaries, err = kube.FindBinaries(ctx, progress); err != nil {
		return nil, err
	}
	if s.Path, err = imagePath(ctx, progress, filepath.Join(scope.Dir, "tools")); err != nil {
		return nil, err
	}
	fmt.Fprintln(progress, "Building etcd and Cluster API (minutes at first, then cached)")
	services, servicesErr := checkout.Build(ctx, "e2e/cmd/services")
	s.Agent, err = checkout.Build(ctx, "e2e/cmd/agent")
	if err := errors.Join(servicesErr, err); err != nil {
		return nil, err
	}

	fmt.Fprintln(progress, "Starting Kubernetes and Cluster API")
	runtime, err := kube.StartEtcd(ctx, scope, s.Binaries, services)
	if err != nil {
		return nil, err
	}
	options := kube.Options{Name: "host", Dir: filepath.Join(scope.Dir, "host"), Prefix: "host"}
	if instantly {
		return s, s.startInstant(ctx, runtime, options, checkout)
	}
	if s.Host, err = runtime.Start(ctx, options); err != nil {
		return nil, err
	}
	logFile, err := os.Create(scope.LogFile("stand-ins"))
	if err != nil {
		return nil, err
	}
	log := slog.New(slog.NewTextHandler(logFile, nil))

	s.Network = network.Network{Client: s.Host.Client, DialPod: func(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
		return s.node.Dial(ctx, namespace, pod, port)
	}}
	proxy := httptest.NewServer(s.Network)
	context.AfterFunc(ctx, func() {
		proxy.Close()
		_ = logFile.Close()
	})
	s.ProxyEnv = []string{"HTTPS_PROXY=" + proxy.URL, "https_proxy=" + proxy.URL, "http_proxy=" + proxy.URL, "no_proxy=127.0.0.1,localhost"}

	started := func(namespace string, inner *kube.ControlPlane) { s.inner.Store(namespace, inner) }
	s.node, err = node.Start(ctx, node.Options{
		Scope: scope, Host: s.Host, Log: log.With("part", "node"),
		Env:      append([]string{"PATH=" + s.Path}, s.ProxyEnv...),
		Programs: map[string]node.Program{vcluster.Command: vcluster.ControlPlane(runtime, s.Host, started, log.With("part", "syncer"))},
	})
	if err != nil {
		return nil, err
	}
	if s.Provider, err = vcluster.StartProvider(ctx, s.Host, s.Network, log.With("part", "provider")); err != nil {
		return nil, err
	}
	if err := capi.Start(ctx, capi.Options{Scope: scope, Checkout: checkout, Services: services, Host: s.Host, Proxy: proxy.URL}); err != nil {
		return nil, err
	}
	// Started last, the garbage collector knows every kind from the first.
	return s, s.Host.StartControllers("resourcequota")
}

// imagePath links into dir what a workspace's image has, and none of the other
// programs that may lie beside those. It returns a PATH that begins with dir.
func imagePath(ctx context.Context, progress io.Writer, dir string) (string, error) {
	programs := []string{"kubectl"}
	// The agent's bootstrap script downloads with either.
	if _, err := exec.LookPath("wget"); err != nil {
		programs = append(programs, "curl")
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	for _, program := range programs {
		path, err := tools.Find(ctx, progress, program)
		if err != nil {
			return "", err
		}
		if err := os.Symlink(path, filepath.Join(dir, program)); err != nil {
			return "", err
		}
	}
	return dir + string(os.PathListSeparator) + os.Getenv("PATH"), nil
}

func (s *Sandbox) startInstant(ctx context.Context, runtime *kube.Runtime, options kube.Options, checkout process.Checkout) (err error) {
	options.Flags = []string{"--disable-admission-plugins=ServiceAccount"}
	if s.Host, err = runtime.Start(ctx, options); err != nil {
		return err
	}
	definitions, capiErr := capi.Definitions(ctx, checkout)
	provider, err := kube.Decode(vcluster.Definition())
	if err := errors.Join(capiErr, err, kube.Apply(ctx, dynamic.NewForConfigOrDie(s.Host.Config), "clusterctl", append(definitions, provider...)...)); err != nil {
		return err
	}
	s.Instant, err = instant.Start(ctx, s.Host)
	return err
}
