package kubeconfig

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
	"golang.org/x/crypto/ssh"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// innerHost is where every pod finds its cluster's API server.
const innerHost = "kubernetes.default.svc"

// TunnelPort is the same for a workspace every time, so that a merged context
// serves the next tunnel too. It lies below the ports that systems hand out.
func (w *Workspace) TunnelPort() int {
	return 20000 + int(binary.BigEndian.Uint32(w.ID[:])%10000)
}

// A Tunnel carries connections to a workspace's API server through `coder ssh`.
// TLS passes through it untouched. After a restart it connects anew.
type Tunnel struct {
	Client    *codersdk.Client
	Workspace uuid.UUID
	// Coder is the path of Coder's command line, and Environ its environment.
	Coder   string
	Environ []string
	// Log receives Coder's messages, and why a connection failed. It must be
	// safe for concurrent use.
	Log io.Writer

	running sync.WaitGroup
	mu      sync.Mutex
	session *ssh.Client
}

// Serve forwards the listener's connections until ctx ends. It calls ready once
// the API server has been reached, and fails if it cannot be.
func (t *Tunnel) Serve(ctx context.Context, listener net.Listener, ready func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer t.running.Wait()
	defer cancel(nil)
	t.running.Go(func() { cancel(t.awaitDeletion(ctx)) })
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	probe, err := t.dial(ctx)
	if err != nil {
		return err
	}
	_ = probe.Close()
	if err := ready(); err != nil {
		return err
	}
	for {
		local, err := listener.Accept()
		if err == nil {
			t.running.Go(func() { t.forward(ctx, local) })
			continue
		}
		select {
		case <-ctx.Done():
			if cause := context.Cause(ctx); errors.Is(cause, ErrDeleted) {
				return cause
			}
			return nil
		default:
			return err
		}
	}
}

// ErrDeleted ends a tunnel.
var ErrDeleted = errors.New("the workspace was deleted, so the tunnel is closed")

// awaitDeletion returns [ErrDeleted], or nil once ctx ends. A stop or an outage of Coder's leaves the tunnel open.
func (t *Tunnel) awaitDeletion(ctx context.Context) error {
	const every = 5 * time.Second
	for kube.Pause(ctx, every) == nil {
		_, err := t.Client.Workspace(ctx, t.Workspace)
		if answer, ok := errors.AsType[*codersdk.Error](err); ok && answer.StatusCode() == http.StatusGone {
			return ErrDeleted
		}
	}
	return nil
}

func (t *Tunnel) forward(ctx context.Context, local net.Conn) {
	defer local.Close()
	defer context.AfterFunc(ctx, func() { _ = local.Close() })()
	remote, err := t.dial(ctx)
	if err != nil {
		if ctx.Err() == nil {
			fmt.Fprintln(t.Log, err)
		}
		return
	}
	t.running.Go(func() {
		_, _ = io.Copy(remote, local)
		_ = remote.Close()
	})
	_, _ = io.Copy(local, remote)
}

func (t *Tunnel) dial(ctx context.Context) (net.Conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.session != nil && !alive(ctx, t.session) {
		_ = t.session.Close()
		t.session = nil
	}
	if t.session == nil {
		var err error
		if t.session, err = t.connect(ctx); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := t.session.DialContext(ctx, "tcp", innerHost+":443")
	if err != nil {
		return nil, fmt.Errorf("the workspace's agent did not connect to %s: %w", innerHost, err)
	}
	return conn, nil
}

const answerTimeout = 8 * time.Second

// alive asks the agent for any answer. A pod that has gone, or a laptop that
// has slept, leaves a session that is silent but not closed.
func alive(ctx context.Context, session *ssh.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	_, _, err := session.SendRequest("keepalive@openssh.com", true, nil)
	return err == nil
}

// connect starts `coder ssh`, which lives until its session is closed or ctx ends.
func (t *Tunnel) connect(ctx context.Context) (*ssh.Client, error) {
	w, err := Fetch(ctx, t.Client, t.Workspace.String())
	if err != nil {
		return nil, err
	}
	if w.agent == "" {
		return nil, fmt.Errorf("workspace %s has no agent in its cluster to tunnel through", w)
	}

	ctx, kill := context.WithCancel(ctx)
	ours, theirs := net.Pipe()
	cmd := exec.CommandContext(ctx, t.Coder, "ssh", "--stdio", "--disable-autostart", "--wait=no", w.String()+"."+w.agent)
	cmd.Env = slices.Concat(t.Environ, []string{"CODER_URL=" + t.Client.URL.String(), "CODER_SESSION_TOKEN=" + t.Client.SessionToken()})
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, t.Log, time.Second
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("run `coder ssh`: %w", err)
	}
	t.running.Go(func() {
		_, _ = io.Copy(stdin, theirs)
		kill()
	})
	t.running.Go(func() {
		_ = cmd.Wait()
		_ = theirs.Close()
	})

	// Coder has authenticated both ends, and the agent asks for no more.
	conn, channels, requests, err := ssh.NewClientConn(ours, w.String(), &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()})
	if err != nil {
		return nil, fmt.Errorf("`coder ssh %s` did not connect: %w", w, err)
	}
	return ssh.NewClient(conn, channels, requests), nil
}
