package bench

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// chartLimit is the chart's memory limit, in MiB.
const chartLimit = 1024

type files = map[string]string

// servers hands out modules and repositories.
type servers struct {
	t   *scoped
	env *harness.Env
	dir string
	url string
}

func newServers(t *scoped, env *harness.Env) servers {
	dir := t.TempDir()
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(dir)))
	mux.Handle("/git/", &cgi.Handler{
		Path: harness.Tool(t, "git"), Root: "/git", Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"},
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return servers{t, env, dir, server.URL}
}

func (s servers) archive(name string, content files) string {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	require.NoError(s.t, w.AddFS(os.DirFS(s.env.WriteFiles(s.t, content))))
	require.NoError(s.t, w.Close())
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name+".tar"), packed.Bytes(), 0o600))
	return s.url + "/" + name + ".tar"
}

func (s servers) repository(name string, content files) string {
	dir := filepath.Join(s.dir, name)
	require.NoError(s.t, os.CopyFS(dir, os.DirFS(s.env.WriteFiles(s.t, content))))
	for _, args := range [][]string{{"init"}, {"add", "."}, {"commit", "--message=all"}} {
		result := s.env.Exec(s.t, nil, harness.Tool(s.t, "git"), append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		require.Zero(s.t, result.Code, result.Stderr)
	}
	return s.url + "/git/" + name + "/.git"
}

// times joins copies of a text, with their numbers in place of %d.
func times(count int, text string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(strings.ReplaceAll(text, "%d", strconv.Itoa(i)))
	}
	return all.String()
}

// bulky is a module beside 60 MiB that do not compress.
func bulky() files {
	content, random := files{"module/main.tf": ""}, rand.NewChaCha8([32]byte{})
	for i := range 4 {
		noise := make([]byte, 15<<20)
		_, _ = random.Read(noise)
		content[fmt.Sprint("noise", i)] = string(noise)
	}
	return content
}

const configMap = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: m%d}\n"

func module(source string) string { return `module "m" { source = "` + source + `" }` }

// A load is a template that goes to a limit. Only a build fetches manifests from git.
type load struct {
	name  string
	build bool
	// text returns a file for the minimal template. Jobs with different numbers share nothing.
	text func(s servers, job string) string
}

func sourcesLoad(name string, count int) load {
	return load{name: name, text: func(s servers, job string) string {
		content := files{}
		for i := range count {
			content[fmt.Sprint(job, i, ".tf")] = "locals {\n" + times(52, fmt.Sprintf("l%d_%%d = [%s]\n", i, strings.Repeat("1,", 10_000))) + "}\n"
		}
		return module(s.archive(job, content))
	}}
}

func manifestLoad(name, text string) load {
	return load{name: name, text: func(s servers, job string) string {
		return module(s.archive(job, files{"a.yaml": text, "main.tf": `resource "workspace_manifest" "a" { content = file("${path.module}/a.yaml") }`}))
	}}
}

func modulesLoad(name string, count int, source func(s servers, name string) string) load {
	return load{name: name, text: func(s servers, job string) string {
		return times(count, `module "m%d" { source = "`+source(s, job)+`" }`+"\n")
	}}
}

func localsLoad(name, locals string) load {
	return load{name: name, text: func(servers, string) string { return "locals {\n" + locals + "\n}" }}
}

func kustomizationLoad(name, more, objects string) load {
	return load{name: name, build: true, text: func(s servers, job string) string {
		url := s.repository(job, files{"kustomization.yaml": "resources: [a.yaml]\n" + more, "a.yaml": objects})
		return "resource \"workspace_manifest\" \"a\" {\n git { url = \"" + url + "\" }\n}"
	}}
}

func loads() []load {
	archived := func(s servers, name string) string { return s.archive(name, bulky()) + "//module?copy=%d" }
	cloned := func(s servers, name string) string {
		return "git::" + s.repository(name, bulky()) + "//module?depth=%d"
	}
	text := func(size int) string { return fmt.Sprintf(`format("%%%ds", "")`, size) }
	return []load{
		sourcesLoad("1 source file of 1 MiB", 1),
		sourcesLoad("8 source files of 1 MiB", 8),
		manifestLoad("manifest of 15 MB, long texts", times(150, configMap+"data: {a: "+strings.Repeat("x", 100_000)+"}\n")),
		manifestLoad("manifest of 17 MB", times(170, configMap+"data: {a: "+strings.Repeat("x", 100_000)+"}\n")),
		manifestLoad("manifest of 5 MB, like CRDs", times(20, configMap+"spec:\n"+times(2000, "  f%d:\n    type: string\n    description: "+strings.Repeat("word ", 16)+"\n"))),
		manifestLoad("manifest of 400,000 values", times(1, configMap)+"spec: ["+strings.Repeat("x,", 400_000)+"]"),
		manifestLoad("200 KB aliased 5,000 times", times(1, configMap)+"a: &a "+strings.Repeat("x", 200_000)+"\nb: ["+strings.Repeat("*a,", 5000)+"]"),
		modulesLoad("2 archives of 60 MiB", 2, archived),
		modulesLoad("12 archives of 60 MiB", 12, archived),
		modulesLoad("2 repositories of 60 MiB", 2, cloned),
		localsLoad("values: 100 MiB of text", times(10, "l%d = "+text(10<<20)+"\n")),
		localsLoad("values: too many objects", times(100, "l%d = [for a in range(1000) : [for b in range(20) : { a = a + b }]]\n")),
		localsLoad("values: 30 MiB encoded", "a = length(jsonencode("+text(30<<20)+"))"),
		localsLoad("values: sensitive text", times(20, "l%d = sensitive(\"%d\\n${"+text(2<<20)+"}\")\n")),
		localsLoad("values: deep JSON", `a = jsondecode("`+strings.Repeat("[", 100)+`\"${`+text(600<<10)+`}\"`+strings.Repeat("]", 100)+`")`),
		kustomizationLoad("Kustomization of 1,000 objects", "", times(1000, configMap)),
		kustomizationLoad("Kustomization that doubles", "patches:\n- target: {name: m0}\n  patch: |\n"+times(40, "    - {op: copy, from: /metadata, path: /metadata/k%d}\n"), times(1, configMap)),
	}
}

// watchMemory returns a function that tells the most that a process and its children held together, in MiB.
func watchMemory(t *scoped, pid int) (peak func() float64) {
	own := regexp.MustCompile(`RssAnon:\s+(\d+)`)
	var most float64
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
			pids, sum := []string{strconv.Itoa(pid)}, 0
			lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
			for _, list := range lists {
				children, _ := os.ReadFile(list) // A thread or a child may have ended.
				pids = append(pids, strings.Fields(string(children))...)
			}
			for _, pid := range pids {
				status, _ := os.ReadFile("/proc/" + pid + "/status")
				// Until it runs its own program, a child shows its parent's memory.
				environment, _ := os.ReadFile("/proc/" + pid + "/environ")
				if match := own.FindSubmatch(status); match != nil && (pid == pids[0] || !bytes.Contains(environment, []byte("CODER_URL"))) {
					kibibytes, _ := strconv.Atoi(string(match[1]))
					sum += kibibytes
				}
			}
			most = max(most, float64(sum)/1024)
		}
	})
	return func() float64 {
		close(done)
		watching.Wait()
		return max(most+mebibytes(t, pid, "RssFile"), mebibytes(t, pid, "VmHWM"))
	}
}

// BenchmarkLimits keeps all four workers of a new daemon busy with each load.
func BenchmarkLimits(b *testing.B) {
	for _, load := range loads() {
		b.Run(load.name, func(b *testing.B) {
			within(b, instantly(), func(t *scoped, env *harness.Env) {
				own, servers := env.WithOwnCoder(t, coderd.Options{}), newServers(t, env)
				peak := watchMemory(t, own.StartDaemon(t, harness.DaemonOptions{}).PID())
				var begin []func() *harness.Job
				for job := range 4 {
					source := harness.Minimal().With("load.tf", load.text(servers, fmt.Sprint("job", job)))
					if !load.build {
						begin = append(begin, func() *harness.Job { return own.BeginPush(t, source) })
						continue
					}
					w := own.Push(t, source).Workspace(t)
					begin = append(begin, func() *harness.Job { return w.Begin(t, harness.Start) })
				}
				var jobs []*harness.Job
				for _, begin := range begin {
					jobs = append(jobs, begin())
				}
				outcomes := map[string]int{}
				for _, job := range jobs {
					outcome := "succeeds"
					if failure := job.Wait(t).Error; failure != "" {
						outcome, _, _ = strings.Cut(failure, "\n")
					}
					outcomes[outcome]++
				}
				most := peak()
				fmt.Printf("%-32s %4.0f MiB, %.2f of the chart's limit: %v\n", load.name, most, most/chartLimit, outcomes)
			})
		})
	}
}
