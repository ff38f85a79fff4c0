//go:build linux

package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// tools names a shell, and the tools that go with it.
type tools string

const (
	gnu     tools = "dash"
	busyBox tools = "busybox"
)

// someone owns the files of a test that runs as root, and nobody is whom its storage takes root for.
const someone, nobody = 1234, 65534

// disk is a folder that the real scripts treat as a volume, with the real tools.
type disk struct {
	t     *testing.T
	root  string
	tools tools
	path  string
	// squashed makes the scripts run without root's rights, as they always do if the test has none.
	squashed bool
	// capacity is what df reports, if it is set.
	capacity int64
	// width is how many entries a random folder has at most.
	width int
	// prelude is run before each script.
	prelude string
	// step is called before each command that changes something. If it returns false, the script is killed.
	step func() bool
	// input wraps each script's standard input.
	input func(io.Reader) io.Reader
	log   strings.Builder
}

func newDisk(t *testing.T, with tools) *disk {
	program, err := exec.LookPath(string(with))
	require.NoError(t, err, "docs/contributing.md lists the programs that the tests run")
	folder := t.TempDir()
	require.NoError(t, errors.Join(os.Chmod(folder, 0o755), os.Chmod(filepath.Dir(folder), 0o755)))
	d := &disk{t: t, root: filepath.Join(folder, "volume"), tools: with, width: len(awkwardNames), path: os.Getenv("PATH")}
	require.NoError(t, os.Mkdir(d.root, 0o755))
	t.Cleanup(func() { openAll(d.root) })
	if with == busyBox {
		d.path = folder
		for applet := range strings.FieldsSeq("cat chmod chown dd df du cut find gzip mkdir mv rm rmdir sha256sum sleep sort stat tar touch") {
			require.NoError(t, os.Symlink(program, filepath.Join(folder, applet)))
		}
	}
	require.NoError(t, os.Symlink(program, filepath.Join(folder, "sh")))
	return d
}

func isRoot() bool { return os.Geteuid() == 0 }

func (d *disk) volume() Volume {
	var mutex sync.Mutex
	reporter := report.New(func(_ proto.LogLevel, line string) {
		mutex.Lock()
		defer mutex.Unlock()
		d.log.WriteString(line + "\n")
	})
	return d.volumeAs(owner{}, reporter)
}

func (d *disk) volumeAs(user owner, reporter *report.Reporter) Volume {
	if user.uid == 0 && d.squashed {
		user = owner{nobody, nobody}
	}
	return Volume{
		Claim: kube.Claims.Key("coder", "home"), report: reporter, pod: kube.Pods.Key("coder", d.root), folder: "volume",
		as:   func(_ context.Context, other owner) (Volume, error) { return d.volumeAs(other, reporter), nil },
		exec: func(_ context.Context, command kube.Command) error { return d.exec(user, command) },
	}
}

var errKilled = errors.New("killed")

func (d *disk) exec(user owner, command kube.Command) error {
	// The real sync would wait for all that the machine has written.
	prelude := "sync() { :; }\n" + d.prelude + "\n"
	if d.capacity > 0 {
		prelude += fmt.Sprintf("df() { echo; [ $1 = -Pk ] && echo disk 1 0 $((%d - $(du -sk . | cut -f1))); }\n", d.capacity>>10)
	}
	if d.step != nil {
		for name := range strings.FieldsSeq("chmod chown dd mkdir mv rm rmdir tar touch") {
			prelude += fmt.Sprintf("%s() { echo >&3; read -r _ <&4; command %[1]s \"$@\"; }\n", name)
		}
	}
	shell := exec.CommandContext(d.t.Context(), filepath.Join(filepath.Dir(d.root), "sh"), append([]string{"-c", prelude + command.Args[2]}, command.Args[3:]...)...)
	shell.Dir, shell.Env, shell.Stdout, shell.Stderr = filepath.Dir(d.root), []string{"PATH=" + d.path}, command.Stdout, command.Stderr
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Minute
	if isRoot() && user.uid != 0 {
		shell.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(user.uid), Gid: uint32(user.gid)}
	}
	if receipt, ok := command.Stdin.(*receipt); ok {
		// Wait would wait for this input too, which outlasts a script that is killed.
		input, err := shell.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			<-receipt.arrived
			_ = input.Close()
		}()
	} else if shell.Stdin = command.Stdin; command.Stdin != nil && d.input != nil {
		shell.Stdin = d.input(command.Stdin)
	}
	asks, asking, err1 := os.Pipe()
	awaiting, answers, err2 := os.Pipe()
	shell.ExtraFiles = []*os.File{asking, awaiting}
	err := errors.Join(err1, err2, shell.Start(), asking.Close(), awaiting.Close())
	defer asks.Close()
	defer answers.Close()
	if err != nil {
		return err
	}
	kill := func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	var stepping sync.WaitGroup
	stepping.Go(func() {
		for line := make([]byte, 1); ; _, _ = answers.Write(line) {
			if _, err := asks.Read(line); err != nil {
				return
			}
			if !d.step() {
				kill()
				return
			}
		}
	})
	err = shell.Wait()
	kill()
	stepping.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if !exit.Exited() {
			return errKilled
		}
		return &kube.ExitError{Code: strconv.Itoa(exit.ExitCode())}
	}
	return err
}

// snapshot returns the disk's files as a tar.gz.
func (d *disk) snapshot(exclude ...string) []byte {
	var packed bytes.Buffer
	_, err := d.volume().Read(d.t.Context(), &packed, exclude, false)
	require.NoError(d.t, err)
	return packed.Bytes()
}

// restore cleans up after no failure, as a client that is killed does not.
func (d *disk) restore(packed []byte, keep Keep) error {
	index, err := Scan(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	replacement, err := d.volume().Prepare(d.t.Context(), index, keep)
	if err != nil {
		return err
	}
	if replacement.IsTight() {
		d.log.WriteString("in batches\n")
	}
	if err := replacement.Stage(d.t.Context(), func(read func(io.Reader) error) error { return read(bytes.NewReader(packed)) }); err != nil {
		return err
	}
	return replacement.Commit(d.t.Context())
}

// sh runs a script in the disk's root, with the machine's own tools.
func (d *disk) sh(script string) string {
	shell := exec.CommandContext(d.t.Context(), "sh", "-ec", script)
	shell.Dir = d.root
	output, err := shell.CombinedOutput()
	require.NoError(d.t, err, "%s", output)
	return strings.TrimSpace(string(output))
}
