package sandboxed

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

func tarOf(t *testing.T, write func(add func(tar.Header, string))) []byte {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	write(func(header tar.Header, content string) {
		header.Size, header.Mode = int64(len(content)), 0o644
		require.NoError(t, writer.WriteHeader(&header))
		_, err := writer.Write([]byte(content))
		require.NoError(t, err)
	})
	require.NoError(t, writer.Close())
	return buffer.Bytes()
}

func TestExcessFailsOneJobUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	own, g := withDaemon(t, harness.DaemonOptions{Args: []string{"--concurrency=2"}}), newGate(t)
	const limit = 1 << 30
	require.NoError(t, unix.Prlimit(own.Daemon.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	bystander := own.BeginPush(t, g.source)
	<-g.arrived

	doubling := `locals { s0 = "0123456789abcdef" }` + "\n"
	for i := range 40 {
		doubling += fmt.Sprintf("locals { s%d = \"${local.s%[2]d}${local.s%[2]d}\" }\n", i+1, i)
	}
	push := func(archive []byte) string {
		job := own.Coderd.PushArchive("excess", archive, map[string]string{"provisioner": "vcluster"}, nil)
		return (&harness.Job{Job: job}).Fail(t).Error
	}
	for name, text := range map[string]string{
		"value":     doubling,
		"product":   `locals { a = setproduct(range(1000), range(1000), range(1000)) }`,
		"loops":     `locals { a = [for a in range(1000) : [for b in range(1000) : [for c in range(1000) : c]]] }`,
		"format":    `locals { a = format("%9999999999s", "") }`,
		"nesting":   "locals { a = " + strings.Repeat("[", 100_000) + " }",
		"instances": `resource "terraform_data" "a" { count = 1e9 }`,
		"modules":   `module "again" { source = "./" }`,
	} {
		told := push(tarOf(t, func(add func(tar.Header, string)) { add(tar.Header{Name: "main.tf"}, text) }))
		require.Regexp(t, `main\.tf:\d+: .*(limit|more than|deep|itself)`, told, name)
	}

	secret := env.WriteFiles(t, map[string]string{"secret": "planted"}) + "/secret"
	for name, write := range map[string]func(add func(tar.Header, string)){
		"path": func(add func(tar.Header, string)) { add(tar.Header{Name: "../escaped.tf"}, "") },
		"read": func(add func(tar.Header, string)) {
			add(tar.Header{Name: "main.tf"}, fmt.Sprintf("locals { a = file(%q) }", secret))
		},
		"link": func(add func(tar.Header, string)) {
			add(tar.Header{Name: "main.tf"}, `locals { a = file("link") }`)
			add(tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: secret}, "")
		},
	} {
		require.Contains(t, push(tarOf(t, write)), "outside", name)
	}
	g.open()
	bystander.Succeed(t)
}

func TestImportedVersionBuildsWithItsModuleSourceDown(t *testing.T) {
	t.Parallel()
	module := tarOf(t, func(add func(tar.Header, string)) {
		add(tar.Header{Name: "main.tf"}, `
variable "agent_id" {}
resource "coder_env" "greeting" {
  agent_id = var.agent_id
  name     = "GREETING"
  value    = file("${path.module}/greeting")
}`)
		add(tar.Header{Name: "greeting"}, "hello")
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(module) }))
	defer server.Close()
	template := env.Push(t, harness.Minimal().With("module.tf", fmt.Sprintf(`
module "greeter" {
  source   = "%s/greeter.tar"
  agent_id = coder_agent.main.id
}`, server.URL)))
	server.Close()

	w := template.Workspace(t)
	w.Start(t)
	require.Equal(t, "hello", w.Run(t, "echo $GREETING"))
}
