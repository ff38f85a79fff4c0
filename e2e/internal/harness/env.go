// Package harness drives the real binary from outside, as an operator and a user would.
// Its helpers fail the test when something goes wrong, and clean up after it.
package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/network"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
	"github.com/coder-vcluster/provisionerd/e2e/internal/realnode"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

// Patience bounds every wait. It is long because it only matters when a test fails.
const Patience = 5 * time.Minute

// T is the part of testing.TB that the harness needs, and that the demo has too.
type T interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Env is a Coder deployment and a management cluster.
type Env struct {
	Coder coder.Deployment
	// URL and Token are Coder's address and an administrator's session token.
	URL, Token string
	// Host is the management cluster, as its administrator.
	Host *Cluster
	// Kubeconfig is the path of the kubeconfig that daemons get. In the sandbox
	// it is that of DaemonUser, who has the Helm chart's rules and no more.
	Kubeconfig string
	// Binary is the path of provisionerd.
	Binary   string
	Checkout process.Checkout
	Scope    *process.Scope
	// Daemon is the one that Run started, if any.
	Daemon *Daemon

	// Sandbox and Coderd are nil on a real stack.
	Sandbox *sandbox.Sandbox
	Coderd  *coderd.Server
	// Node is the real node, if that is the management cluster. Sandbox is then nil, and Coderd is not.
	Node realnode.Instance

	network network.Network
}

// Options say how to bring up an Env.
type Options struct {
	// Sandbox ignores a real stack that the environment names.
	Sandbox bool
	// Stack says what a sandbox has installed. Without it, E2E_STACK does, or else the sandbox is bare.
	Stack sandbox.Stack
	// ClusterOnly takes a real stack's cluster, with the stand-in for Coder.
	ClusterOnly bool
	Progress    io.Writer

	node realnode.Instance
}

// Run brings up an Env with a daemon, calls f, and takes it all down.
func Run(ctx context.Context, options Options, f func(*Env)) (err error) {
	e := &Env{}
	if e.Checkout, err = process.FindCheckout(ctx); err != nil {
		return err
	}
	if e.Scope, err = process.NewScope(os.Getenv("E2E_LOGS")); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		err = errors.Join(err, e.Scope.Close())
	}()
	if err := divertLibraryLogs(e.Scope); err != nil {
		return err
	}
	if e.Binary, err = findBinary(ctx, e.Checkout, options.Progress); err != nil {
		return err
	}
	switch {
	case options.node != "":
		err = e.joinNode(ctx, options.node)
	case options.ClusterOnly:
		e.useCoderd(coderd.Options{})
		context.AfterFunc(ctx, e.Coderd.Close)
		err = e.joinRealCluster()
	case !options.Sandbox && os.Getenv("E2E_KUBECONFIG")+os.Getenv("E2E_CODER") != "":
		err = errors.Join(e.joinRealCoder(), e.joinRealCluster())
	default:
		err = e.startSandbox(ctx, options)
	}
	if err != nil {
		return err
	}
	if e.Sandbox != nil || e.Node != "" || os.Getenv("E2E_DAEMON") != "none" && !builtIn() {
		if e.Daemon, err = e.launchDaemon(DaemonOptions{Args: []string{"--concurrency=8"}}); err != nil {
			return err
		}
		if err := e.Daemon.await(ctx, connected); err != nil {
			return err
		}
	}
	f(e)
	return nil
}

// findBinary returns the provisionerd that E2E_BINARY names, or else builds the checkout's.
func findBinary(ctx context.Context, checkout process.Checkout, progress io.Writer) (string, error) {
	if binary := os.Getenv("E2E_BINARY"); binary != "" {
		return binary, nil
	}
	fmt.Fprintln(progress, "Building provisionerd")
	return checkout.Build(ctx, "cmd/provisionerd")
}

// divertLibraryLogs keeps what client-go and net/http log about the stand-ins out
// of the output. The file stays open, since their goroutines outlast the Env.
func divertLibraryLogs(scope *process.Scope) error {
	file, err := os.Create(scope.LogFile("libraries"))
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(file, nil))
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)
	return nil
}

// Main is the body of a TestMain: it points env at a running Env, and returns the tests' exit code.
func Main(m interface{ Run() int }, env **Env, options Options) (code int) {
	options.Progress = os.Stderr
	if err := Run(context.Background(), options, func(e *Env) {
		*env = e
		code = m.Run()
	}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func (e *Env) startSandbox(ctx context.Context, options Options) (err error) {
	stack := cmp.Or(options.Stack, sandbox.Stack(os.Getenv("E2E_STACK")), sandbox.Bare)
	if e.Sandbox, err = sandbox.Start(ctx, e.Scope, e.Checkout, options.Progress, stack); err != nil {
		return err
	}
	e.network = e.Sandbox.Network
	if e.Host, err = newCluster(e.Sandbox.Host.Config); err != nil {
		return err
	}
	e.useCoderd(coderd.Options{})
	context.AfterFunc(ctx, e.Coderd.Close)
	return e.admitDaemon(ctx)
}

func (e *Env) useCoderd(options coderd.Options) {
	if e.Sandbox != nil {
		options.Agent = e.Sandbox.Agent
	} else if e.Node != "" {
		options.Agent, options.IP = e.Checkout.Path(staticAgent), realnode.NodeIP
	}
	e.Coderd = coderd.Start(options)
	e.Coder, e.URL, e.Token, e.Daemon = e.Coderd, e.Coderd.URL, e.Coderd.SessionToken, nil
}

// WithOwnCoder returns the same sandbox with a new coderd and no daemon, so
// that the test's jobs go to the daemons that it starts, and no others do.
func (e *Env) WithOwnCoder(t T, options coderd.Options) *Env {
	own := *e
	own.useCoderd(options)
	t.Cleanup(own.Coderd.Close)
	return &own
}

// WithOwnHost returns the same Coder with a second sandbox as its management cluster.
func (e *Env) WithOwnHost(t T, stack sandbox.Stack) *Env {
	t.Helper()
	scope, err := process.NewScope("")
	must(t, err)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	t.Cleanup(func() {
		cancel()
		must(t, scope.Close())
	})
	own := &Env{Binary: e.Binary, Checkout: e.Checkout, Scope: scope}
	must(t, own.startSandbox(ctx, Options{Stack: stack, Progress: io.Discard}))
	own.Coder, own.Coderd, own.URL, own.Token = e.Coder, e.Coderd, e.URL, e.Token
	return own
}

func builtIn() bool { return os.Getenv("E2E_DAEMON") == BuiltIn }

func (e *Env) joinRealCoder() error {
	cli := os.Getenv("E2E_CODER")
	e.URL, e.Token = os.Getenv("E2E_CODER_URL"), os.Getenv("E2E_CODER_TOKEN")
	if cli == "" || e.URL == "" || e.Token == "" {
		return errors.New("a real stack needs all of E2E_CODER, E2E_CODER_URL and E2E_CODER_TOKEN")
	}
	address, err := url.Parse(e.URL)
	if err != nil {
		return fmt.Errorf("E2E_CODER_URL: %w", err)
	}
	e.Coder = &coder.Real{CLI: cli, Client: codersdk.New(address, codersdk.WithSessionToken(e.Token)), Dir: e.Scope.Dir, BuiltIn: builtIn()}
	return nil
}

func (e *Env) joinRealCluster() error {
	if e.Kubeconfig = os.Getenv("E2E_KUBECONFIG"); e.Kubeconfig == "" {
		return errors.New("a real stack needs E2E_KUBECONFIG")
	}
	config, err := clientcmd.BuildConfigFromFlags("", e.Kubeconfig)
	if err != nil {
		return fmt.Errorf("E2E_KUBECONFIG: %w", err)
	}
	if e.Host, err = newCluster(config); err != nil {
		return err
	}
	e.network = network.Network{Client: e.Host, DialPod: network.PortForward(config, e.Host)}
	return nil
}

// WriteFiles writes files to a new folder that lasts as long as the Env, and returns its path.
func (e *Env) WriteFiles(t T, files map[string]string) string {
	t.Helper()
	dir, err := os.MkdirTemp(e.Scope.Dir, "files-")
	must(t, err)
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	}
	return dir
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually polls until check returns nil, and fails with its last error if it never does.
func Eventually(t T, check func(ctx context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	must(t, poll(ctx, check))
}

func poll(ctx context.Context, check func(context.Context) error) error {
	for began := time.Now(); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		// A long wait asks less often, to leave a small machine to what it waits for.
		case <-time.After(min(50*time.Millisecond+time.Since(began)/40, time.Second)):
		}
	}
}
