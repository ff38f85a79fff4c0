package forward_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/forward"
)

func TestOnlyAppsThatNameAServiceAreForwarded(t *testing.T) {
	for written, want := range map[string]struct{ url, target string }{
		"http://web.default.svc:8080/a?b=c":      {"http://localhost:61001/a?b=c", "web.default.svc:8080"},
		"https://Web.App.svc.cluster.local":      {"https://localhost:61001", "web.app.svc.cluster.local:443"},
		"http://web.default/":                    {"http://localhost:61001/", "web.default:80"},
		"http://localhost:8080":                  {},
		"http://dev:8080":                        {},
		"http://example.com":                     {},
		"http://$(reboot).default.svc":           {},
		"http://web.default.svc:99999":           {},
		"vscode://web.default.svc/needs-no-port": {},
	} {
		agent := &proto.Agent{Apps: []*proto.App{{Url: written}, {Url: written}, {Url: written, External: true}}}
		forward.Cluster{Namespaces: []string{"default"}}.Equip(agent)
		require.Equal(t, written, agent.Apps[2].Url)
		if want.url == "" {
			require.Equal(t, written, agent.Apps[0].Url)
			require.Empty(t, agent.Scripts, written)
			continue
		}
		require.Equal(t, []string{want.url, want.url}, []string{agent.Apps[0].Url, agent.Apps[1].Url})
		require.Contains(t, agent.Scripts[0].Script, "--resume 61001="+want.target+"\n")
	}
}

func listen(t *testing.T, address string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func freeAddress(t *testing.T) *net.TCPAddr {
	listener := listen(t, "127.0.0.1:0")
	require.NoError(t, listener.Close())
	return listener.Addr().(*net.TCPAddr)
}

func TestAKeptForwardResumesAndWaitsForItsService(t *testing.T) {
	home, local, service := t.TempDir(), freeAddress(t), freeAddress(t)
	port, kept := strconv.Itoa(local.Port), filepath.Join(home, ".config", "kubectl-forward")
	require.NoError(t, os.MkdirAll(kept, 0o700))
	require.NoError(t, os.Symlink(service.String(), filepath.Join(kept, port)))
	run := func(script string) (string, error) {
		command := exec.CommandContext(context.WithoutCancel(t.Context()), "sh", "-c", script)
		command.Env = []string{"HOME=" + home, "CODER_SCRIPT_BIN_DIR=" + home, "PATH=" + home + ":" + os.Getenv("PATH")}
		out, err := command.CombinedOutput()
		return string(out), err
	}
	agent := &proto.Agent{}
	forward.Cluster{Always: true}.Equip(agent)
	out, err := run(agent.Scripts[0].Script)
	require.NoError(t, err, out)

	ask := func(question []byte) []byte {
		connection, err := net.DialTCP("tcp", nil, local)
		require.NoError(t, err)
		defer connection.Close()
		go func() {
			_, _ = connection.Write(question)
			_ = connection.CloseWrite()
		}()
		answer, _ := io.ReadAll(connection)
		return answer
	}
	require.Empty(t, ask(nil))
	listener := listen(t, service.String())
	go func() {
		if connection, err := listener.Accept(); err == nil {
			defer connection.Close()
			// It answers only once the question has ended.
			question, _ := io.ReadAll(connection)
			_, _ = connection.Write(question)
		}
	}()
	question := make([]byte, 1<<20)
	for i := range question {
		question[i] = byte(i)
	}
	require.Equal(t, question, ask(question))

	for command, refusal := range map[string]string{
		"-n a web " + port + ":80":                       "End that with: kubectl forward --stop " + port,
		"-n a web " + strconv.Itoa(service.Port) + ":80": "Choose another",
		"-n a web http":                                  "is not PORT or LOCAL_PORT:PORT",
		"-n a Web 80":                                    "is not the name of a Service",
		"--stop 1":                                       "is not forwarded",
	} {
		out, err := run("kubectl-forward " + command)
		require.Error(t, err)
		require.Contains(t, out, refusal)
	}
	out, err = run("kubectl-forward && kubectl-forward --stop " + port + " && kubectl-forward")
	require.NoError(t, err)
	require.Equal(t, port+"\t"+service.String()+"\n", out)
	listen(t, local.String())
}
