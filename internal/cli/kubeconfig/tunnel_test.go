package kubeconfig_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/coder-vcluster/provisionerd/internal/cli/kubeconfig"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "ssh" {
		if err := coderSSH(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		return
	}
	m.Run()
}

type stdio struct{ net.Conn }

func (stdio) Read(p []byte) (int, error)  { return os.Stdin.Read(p) }
func (stdio) Write(p []byte) (int, error) { return os.Stdout.Write(p) }

// coderSSH speaks SSH on its standard streams, as `coder ssh --stdio` does. It
// answers each forwarded connection with its process id and what it was asked.
func coderSSH() error {
	if os.Getenv("REFUSE") != "" {
		return errors.New("the agent is unreachable")
	}
	key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		return err
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	unused, _ := net.Pipe()
	_, channels, requests, err := ssh.NewServerConn(stdio{unused}, config)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)
	for opened := range channels {
		var to struct {
			Host string
			Port uint32
			Rest []byte `ssh:"rest"`
		}
		channel, _, err := opened.Accept()
		if err := errors.Join(err, ssh.Unmarshal(opened.ExtraData(), &to)); err != nil {
			return err
		}
		go func() {
			sent, _ := io.ReadAll(io.LimitReader(channel, 4))
			fmt.Fprintf(channel, "%d %s to %s:%d as %s by %s", os.Getpid(), sent, to.Host, to.Port, os.Getenv("CODER_SESSION_TOKEN"), os.Args[1:])
			_ = channel.Close()
		}()
	}
	return nil
}

func newTunnel(t *testing.T, client *codersdk.Client, environ ...string) (tunnel *kubeconfig.Tunnel, listener net.Listener, logPath string) {
	self, err := os.Executable()
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = log.Close() })
	listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return &kubeconfig.Tunnel{Client: client, Workspace: uuid.MustParse(workspaceID), Coder: self, Environ: environ, Log: log}, listener, log.Name()
}

func TestATunnelOutlastsARestart(t *testing.T) {
	client, workspace := coder(t, unexposed())
	tunnel, listener, log := newTunnel(t, client)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- tunnel.Serve(ctx, listener, func() error { return nil }) }()
	ask := func() (pid int, answer string) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, "ping")
		text, _ := io.ReadAll(conn) // A refused connection is reset.
		_, _ = fmt.Sscan(string(text), &pid)
		_, answer, _ = strings.Cut(string(text), " ")
		return pid, answer
	}

	first, answer := ask()
	require.Equal(t, "ping to kubernetes.default.svc:443 as session by [ssh --stdio --disable-autostart --wait=no alice/dev.main]", answer)
	again, _ := ask()
	require.Equal(t, first, again, "connections share one coder ssh")

	stopped := unexposed()
	stopped.LatestBuild.Status = codersdk.WorkspaceStatusStopped
	workspace.Store(stopped)
	process, err := os.FindProcess(first)
	require.NoError(t, err)
	require.NoError(t, process.Kill())
	_, answer = ask()
	require.Empty(t, answer)
	require.Contains(t, read(t, log), "alice/dev is stopped")

	renamed := unexposed()
	renamed.Name = "renamed"
	workspace.Store(renamed)
	_, answer = ask()
	require.Contains(t, answer, "alice/renamed.main")

	cancel()
	require.NoError(t, <-done)
}

func TestATunnelEndsWithItsWorkspace(t *testing.T) {
	client, workspace := coder(t, unexposed())
	tunnel, listener, _ := newTunnel(t, client)
	require.ErrorContains(t, tunnel.Serve(t.Context(), listener, func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
		require.NoError(t, err)
		go func() {
			defer conn.Close()
			var pid int
			_, _ = io.WriteString(conn, "ping")
			_, _ = fmt.Fscan(conn, &pid)
			workspace.Store(nil)
			if process, err := os.FindProcess(pid); pid > 0 && err == nil {
				_ = process.Kill() // The test fails if the tunnel goes on.
			}
		}()
		return nil
	}), "the workspace was deleted")
}

func TestATunnelThatCannotConnectIsNeverReady(t *testing.T) {
	client, _ := coder(t, unexposed())
	tunnel, listener, log := newTunnel(t, client, "REFUSE=1")
	err := tunnel.Serve(t.Context(), listener, func() error { return errors.New("ready") })
	require.ErrorContains(t, err, "`coder ssh alice/dev` did not connect")
	require.Contains(t, read(t, log), "the agent is unreachable")
}
