package git

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
)

// sshSession runs git-upload-pack on a server. go-git's own SSH transport
// cannot be cancelled while it connects, and reads the process's environment.
type sshSession struct {
	io.Closer
	stdin  io.WriteCloser
	stdout io.Reader
	stderr io.Reader
}

// dialSSH opens a session that ends, at the latest, with ctx.
func (c Client) dialSSH(ctx context.Context, u *url.URL) (session, error) {
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "22"))
	hosts, err := readKnownHosts(c.Env)
	if err != nil {
		return nil, err
	}
	keys, err := sshKeys(ctx, c.Env, u.Query().Get("sshkey"))
	if err != nil {
		return nil, err
	}
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	session, err := startUploadPack(conn, address, u.Path, &ssh.ClientConfig{
		User:              cmp.Or(u.User.Username(), "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyCallback:   hosts.HostKeyCallback(),
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(address),
	})
	if err == nil {
		return session, nil
	}
	_ = conn.Close()
	switch {
	case knownhosts.IsHostUnknown(err):
		return nil, fmt.Errorf("the SSH host key of %s is unknown; add it to %s", u.Host, knownHostsPlace)
	case knownhosts.IsHostKeyChanged(err):
		return nil, fmt.Errorf("the SSH host key of %s differs from the one in %s", u.Host, knownHostsPlace)
	}
	return nil, fmt.Errorf("log in to %s: %w", u.Host, err)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

func startUploadPack(conn net.Conn, address, repository string, config *ssh.ClientConfig) (*sshSession, error) {
	client, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, err
	}
	session, err := ssh.NewClient(client, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	stdin, inErr := session.StdinPipe()
	stdout, outErr := session.StdoutPipe()
	stderr, errErr := session.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return nil, err
	}
	if strings.HasPrefix(repository, "/~") {
		repository = repository[1:]
	}
	err = session.Start("git-upload-pack '" + strings.ReplaceAll(repository, "'", `'\''`) + "'")
	return &sshSession{Closer: conn, stdin: stdin, stdout: fetch.Limit(stdout, fetch.MaxBytes), stderr: stderr}, err
}

func (s *sshSession) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	err := refs.Decode(s.stdout)
	if errors.Is(err, packp.ErrEmptyInput) {
		// The server has ended, and says why on its other stream.
		if reason, _ := io.ReadAll(io.LimitReader(s.stderr, 300)); len(reason) > 0 {
			return nil, errors.New(strings.Join(strings.Fields(string(reason)), " "))
		}
	}
	return refs, err
}

func (s *sshSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	if err := request.UploadRequest.Encode(s.stdin); err != nil {
		return nil, err
	}
	if _, err := io.WriteString(s.stdin, "0009done\n"); err != nil {
		return nil, err
	}
	// Without a side band, progress goes to stderr, and unread it would fill the window.
	go func() { _, _ = io.Copy(io.Discard, s.stderr) }()
	_ = s.stdin.Close() // A server that has sent everything may have hung up already.
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.stdout))
}

const knownHostsPlace = "the provisioner's ~/.ssh/known_hosts, or the file that SSH_KNOWN_HOSTS names"

func readKnownHosts(e fetch.Environment) (*knownhosts.HostKeyDB, error) {
	files := filepath.SplitList(e.Get("SSH_KNOWN_HOSTS"))
	if len(files) == 0 {
		files = slices.DeleteFunc([]string{e.Home(".ssh/known_hosts"), "/etc/ssh/ssh_known_hosts"}, func(name string) bool {
			_, err := os.Stat(name)
			return err != nil
		})
	}
	hosts, err := knownhosts.NewDB(files...)
	if err != nil {
		return nil, fmt.Errorf("read the known SSH hosts: %w", err)
	}
	return hosts, nil
}

// sshKeys returns the source's own key, or else the agent's and the default ones.
func sshKeys(ctx context.Context, e fetch.Environment, encoded string) ([]ssh.Signer, error) {
	if encoded != "" {
		// In a query, a plus sign that was not escaped reads as a space.
		pem, decodeErr := base64.StdEncoding.DecodeString(strings.ReplaceAll(encoded, " ", "+"))
		key, parseErr := ssh.ParsePrivateKey(pem)
		if decodeErr != nil || parseErr != nil {
			return nil, errors.New("sshkey must be a private key with no passphrase, in base64")
		}
		return []ssh.Signer{key}, nil
	}

	// As with ssh itself, an agent or a file that cannot be used is passed over.
	var keys []ssh.Signer
	if socket := e.Get("SSH_AUTH_SOCK"); socket != "" {
		if conn, err := dial(ctx, "unix", socket); err == nil {
			keys, _ = agent.NewClient(conn).Signers()
		}
	}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		pem, _ := os.ReadFile(e.Home(".ssh/" + name))
		if key, err := ssh.ParsePrivateKey(pem); err == nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("the provisioner has no SSH key; give it ~/.ssh/id_ed25519 with no passphrase, or an agent at SSH_AUTH_SOCK")
	}
	return keys, nil
}
