package modules_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/template/modules"
)

// repository is made and served by the real git.
type repository struct {
	t   *testing.T
	dir string
}

func newRepository(t *testing.T) repository {
	r := repository{t: t, dir: t.TempDir()}
	r.git("", "init", "--initial-branch=main")
	return r
}

func (r repository) git(stdin string, args ...string) string {
	cmd := exec.CommandContext(r.t.Context(), "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = r.dir, []string{"GIT_CONFIG_NOSYSTEM=1"}, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(r.t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

func (r repository) commit(content string) string {
	writeFile(r.t, r.dir, "main.tf", content)
	writeFile(r.t, r.dir, "sub/main.tf", content+" sub")
	r.git("", "add", ".")
	r.git("", "commit", "-m", content)
	return r.git("", "rev-parse", "HEAD")
}

func (r repository) handler() http.Handler {
	git, err := exec.LookPath("git")
	require.NoError(r.t, err)
	return &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Root: "/repo.git",
		Env: []string{"GIT_PROJECT_ROOT=" + r.dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
}

func writeFile(t *testing.T, dir, name, content string) {
	name = filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
}

func TestGitRefsAndFolders(t *testing.T) {
	repo := newRepository(t)
	untagged := repo.commit("untagged")
	repo.commit("tagged")
	repo.git("", "tag", "-a", "-m", "release", "v1")
	repo.commit("branch")
	repo.git("", "branch", "feature/x")
	repo.commit("head")
	w := newWeb(t)
	w.Handle("/repo.git/", repo.handler())

	const source = "git::https://example.com/repo.git"
	for suffix, want := range map[string]string{
		"": "head", "?ref=v1": "tagged", "?ref=feature/x&depth=1": "branch", "//sub?ref=v1": "tagged sub",
		"?ref=" + untagged: "untagged", "?ref=" + untagged[:8]: "untagged",
	} {
		require.Equal(t, want, w.job(t, nil, nil, modules.Options{}).main("app", source+suffix, ""), suffix)
	}
	for source, want := range map[string]string{
		source + "?ref=v2":                    `no branch, tag or commit "v2"`,
		source + "?ref=0000000":               `no branch, tag or commit "0000000"`,
		source + "?branch=main":               "takes only the parameters",
		"git::https://example.com/absent.git": "no such repository",
	} {
		_, err := w.job(t, nil, nil, modules.Options{}).resolve("app", source, "")
		require.ErrorContains(t, err, want)
	}

	w.refer("/api/acme/app/coder/1.0.0/download", source+"?ref=v1")
	require.Equal(t, "tagged sub", w.job(t, nil, nil, modules.Options{}).main("app", w.list("app", "1.0.0")+"//sub", ""))
}

func TestPrivateGitOverHTTPS(t *testing.T) {
	repo := newRepository(t)
	repo.commit("private")
	w, git := newWeb(t), repo.handler()
	w.HandleFunc("/repo.git/", func(rw http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		git.ServeHTTP(rw, r)
	})
	home := t.TempDir()
	writeFile(t, home, ".netrc", "machine other.example.com login a password b\nmachine example.com\n login me\n password hunter2\n")

	_, err := w.job(t, nil, nil, modules.Options{}).resolve("app", "git::https://example.com/repo.git", "")
	require.ErrorContains(t, err, "refused access")
	j := w.job(t, nil, nil, modules.Options{Environ: []string{"HOME=" + home}})
	require.Equal(t, "private", j.main("netrc", "git::https://example.com/repo.git", ""))
	j = w.job(t, nil, nil, modules.Options{})
	require.Equal(t, "private", j.main("url", "git::https://me:hunter2@example.com/repo.git", ""))
	require.NotContains(t, fmt.Sprint(j.log, j.Modules(), string(j.archive())), "hunter2")
}

// Azure DevOps refuses a client that does not ask for multi_ack, and its clone URLs name a user with no password.
func TestGitOnAzureDevOps(t *testing.T) {
	repo := newRepository(t)
	first := repo.commit("first")
	repo.commit("second")
	w, git := newWeb(t), repo.handler()
	w.HandleFunc("/acme/", func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		rest, found := strings.CutPrefix(r.URL.Path, "/acme/My Project/_git/tools")
		switch _, password, _ := r.BasicAuth(); {
		case password != "hunter2":
			rw.WriteHeader(http.StatusUnauthorized)
		case !found:
			rw.WriteHeader(http.StatusNotFound)
		case r.Method == http.MethodPost && !bytes.Contains(body, []byte(" multi_ack")):
			http.Error(rw, "TF401041: Clients must support multi-ack.", http.StatusBadRequest)
		default:
			r.URL.Path, r.Body = "/repo.git"+rest, io.NopCloser(bytes.NewReader(body))
			git.ServeHTTP(rw, r)
		}
	})
	home := t.TempDir()
	writeFile(t, home, ".netrc", "machine example.com login acme password hunter2\n")
	options := modules.Options{Environ: []string{"HOME=" + home}}

	const repository = "example.com/acme/My%20Project/_git/tools"
	for source, want := range map[string]string{
		repository: "second", "acme@" + repository: "second", repository + "?ref=" + first[:8]: "first",
	} {
		require.Equal(t, want, w.job(t, nil, nil, options).main("app", "git::https://"+source, ""), source)
	}
}

func TestASmallRepositoryWithEndlessFilesIsRefused(t *testing.T) {
	repo := newRepository(t)
	entry := "100644 blob " + repo.git("x", "hash-object", "-w", "--stdin")
	var top string
	for range 30 {
		top = repo.git(entry+"\ta\n"+entry+"\tb\n", "mktree")
		entry = "040000 tree " + top
	}
	repo.git("", "update-ref", "HEAD", repo.git("", "commit-tree", "-m", "wide", top))
	w := newWeb(t)
	w.Handle("/repo.git/", repo.handler())

	_, err := w.job(t, nil, nil, modules.Options{}).resolve("app", "git::https://example.com/repo.git", "")
	require.ErrorIs(t, err, archive.ErrLimit)
}

func TestGitOverSSH(t *testing.T) {
	repo := newRepository(t)
	repo.commit("over ssh")
	hostKey, _ := newKey(t)
	userKey, userPEM := newKey(t)
	address := serveSSH(t, hostKey, userKey.PublicKey())
	source := "git::ssh://git@" + address + repo.dir

	w := newWeb(t)
	jobWith := func(known ssh.Signer, key string) *job {
		home := t.TempDir()
		writeFile(t, home, ".ssh/id_ed25519", key)
		writeFile(t, home, "hosts", knownhosts.Line([]string{address}, known.PublicKey()))
		return w.job(t, nil, nil, modules.Options{Environ: []string{"HOME=" + home, "SSH_KNOWN_HOSTS=" + filepath.Join(home, "hosts")}})
	}
	require.Equal(t, "over ssh sub", jobWith(hostKey, userPEM).main("app", source+"//sub?ref=main", ""))
	inline := url.QueryEscape(base64.StdEncoding.EncodeToString([]byte(userPEM)))
	require.Equal(t, "over ssh", jobWith(hostKey, "").main("app", source+"?sshkey="+inline, ""))

	_, err := jobWith(userKey, userPEM).resolve("app", source, "")
	require.ErrorContains(t, err, "differs from the one in")
	_, err = jobWith(hostKey, "").resolve("app", source, "")
	require.ErrorContains(t, err, "has no SSH key")
	_, err = jobWith(hostKey, userPEM).resolve("app", source+"/absent", "")
	require.ErrorContains(t, err, "does not appear to be a git repository")
}

func newKey(t *testing.T) (ssh.Signer, string) {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	require.NoError(t, err)
	return signer, string(pem.EncodeToMemory(block))
}

func serveSSH(t *testing.T, hostKey ssh.Signer, user ssh.PublicKey) string {
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		return nil, ssh.FixedHostKey(user)("", nil, key)
	}}
	config.AddHostKey(hostKey)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go uploadPack(t, conn, config)
		}
	}()
	return listener.Addr().String()
}

func uploadPack(t *testing.T, conn net.Conn, config *ssh.ServerConfig) {
	defer conn.Close()
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for opened := range channels {
		channel, requests, err := opened.Accept()
		if err != nil {
			return
		}
		request := <-requests
		_ = request.Reply(true, nil)
		_, dir, _ := strings.Cut(string(request.Payload), "git-upload-pack ")
		cmd := exec.CommandContext(t.Context(), "git", "upload-pack", strings.Trim(dir, "'"))
		cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
		if stdin, err := cmd.StdinPipe(); err == nil {
			go func() { _, _ = io.Copy(stdin, channel) }()
			_ = cmd.Run()
		}
		_ = channel.Close()
	}
}
