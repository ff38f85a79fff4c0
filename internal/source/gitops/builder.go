package gitops

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// This file is the child process that builds one Kustomization.

const (
	builderVariable = "PROVISIONERD_INTERNAL_KUSTOMIZE"
	exitOutOfMemory = 3
)

// task is the parent's first message. An answer to each request follows.
type task struct {
	Dir    string
	Memory int64
}

// request names a file, or else is the child's last message.
type request struct {
	Stat, Read string

	Objects []byte
	Failure string
}

type answer struct {
	IsDir   bool
	Content []byte
	Failure string
}

//nolint:gochecknoinits // The child is this program again, and one that embeds the provisioner has its own main.
func init() {
	if os.Getenv(builderVariable) != "" {
		runAsBuilder()
	}
}

// runAsBuilder does not return. It exits when the parent closes its input, or dies.
func runAsBuilder() {
	// A daemon that is told to end finishes its jobs.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	answers := make(chan answer)
	files := &tree{FileSystem: filesys.MakeEmptyDirInMemory(), requests: gob.NewEncoder(os.Stdout), answers: answers}
	os.Stdout, http.DefaultTransport = os.Stderr, offline{}

	var task task
	from := gob.NewDecoder(os.Stdin)
	if from.Decode(&task) != nil {
		os.Exit(1)
	}
	go keepWithin(task.Memory)
	go func() {
		objects, err := build(files, task.Dir)
		last := request{Objects: objects}
		if err != nil {
			last = request{Failure: explain(err)}
		}
		_ = files.requests.Encode(last) // Only a parent that has left does not hear it.
	}()
	for {
		var next answer
		if from.Decode(&next) != nil {
			os.Exit(0)
		}
		answers <- next
	}
}

// keepWithin ends the process when it has taken too much memory.
func keepWithin(limit int64) {
	debug.SetMemoryLimit(limit / 8 * 7)
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(5 * time.Millisecond) {
		if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(limit) {
			os.Exit(exitOutOfMemory)
		}
	}
}

func build(files filesys.FileSystem, dir string) ([]byte, error) {
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, dir)
	if err != nil {
		return nil, err
	}
	var objects []byte
	for _, resource := range built.Resources() {
		text, err := resource.MarshalJSON()
		if err != nil {
			return nil, err
		}
		if objects = append(append(objects, text...), "\n---\n"...); len(objects) > document.MaxBytes {
			return nil, fmt.Errorf("the Kustomization's objects are larger than %d MiB", document.MaxBytes>>20)
		}
	}
	return objects, nil
}

var errOffline = errors.New("nothing is downloaded")

type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, errOffline }

// explain looks at the text, since kustomize wraps few of its errors.
func explain(err error) string {
	text := err.Error()
	if strings.Contains(text, errOffline.Error()) || strings.Contains(text, exec.ErrNotFound.Error()) {
		return fmt.Sprintf("a Kustomization can use only its own repository, and this one refers to another or to a URL (%.500s)", text)
	}
	return fmt.Sprintf("%.2000s", text)
}

// tree shows kustomize the repository, which the parent holds.
type tree struct {
	filesys.FileSystem
	requests *gob.Encoder
	answers  <-chan answer
}

func (t *tree) ask(question request) (answer, error) {
	if err := t.requests.Encode(question); err != nil {
		return answer{}, err
	}
	found := <-t.answers
	if found.Failure != "" {
		return answer{}, errors.New(found.Failure)
	}
	return found, nil
}

func relative(name string) string { return cmp.Or(path.Join("/", filepath.ToSlash(name))[1:], ".") }

func (t *tree) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	found, err := t.ask(request{Stat: relative(name)})
	if name = path.Join("/", relative(name)); err != nil || found.IsDir {
		return filesys.ConfirmedDir(name), "", err
	}
	return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
}

func (t *tree) ReadFile(name string) ([]byte, error) {
	found, err := t.ask(request{Read: relative(name)})
	return found.Content, err
}
