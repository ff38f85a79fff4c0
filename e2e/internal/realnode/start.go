package realnode

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"text/template"
	"time"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

//go:embed config
var configs embed.FS

const ownMachine = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC

// Run brings up an instance, calls f when it is ready, and removes it when f returns.
// The context of f ends if the instance does.
//
// All of an instance runs below the first process of a PID namespace. When that process ends,
// however it does, the kernel ends the others, and the mounts and networks go with them.
func (i Instance) Run(ctx context.Context, checkout process.Checkout, progress io.Writer, f func(context.Context) error) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("the real node needs root")
	}
	found, err := findParts(ctx, checkout, progress)
	if err != nil {
		return err
	}
	lock, err := i.reserve()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, i.remove(), lock.Close()) }()
	if err := errors.Join(listCgroups(i.Path(""), "provisionerd-node-"+string(i)), i.writeConfig(found)); err != nil {
		return err
	}

	fmt.Fprintln(progress, "Starting the node")
	began := time.Now()
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		cancel(i.isolate(ctx, found.Node, progress))
	}()
	defer func() {
		cancel(nil)
		<-ended
	}()
	for _, err := Running(string(i)); err != nil; _, err = Running(string(i)) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
	fmt.Fprintf(progress, "The node is ready after %.0f s\n", time.Since(began).Seconds())
	return f(ctx)
}

// isolate runs Serve in new namespaces until ctx ends. It always returns an error.
func (i Instance) isolate(ctx context.Context, node string, output io.Writer) error {
	// The kernel sends the parent-death signal when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, "sh", i.Path("config/isolate.sh"), node, "serve", string(i))
	cmd.Dir, cmd.Stdout, cmd.Stderr = i.Path(""), output, output
	cmd.Env = []string{"PATH=" + systemPath, "TMPDIR=" + i.Path("")}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: ownMachine,
		Pdeathsig:  syscall.SIGKILL,
		Setsid:     true,
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("make the node's namespaces: %w", err)
	}
	namespaces := "/proc/" + strconv.Itoa(cmd.Process.Pid) + "/ns/"
	if err := errors.Join(os.Symlink(namespaces+"net", i.Network()), os.Symlink(namespaces+"mnt", i.Path("mntns"))); err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return errors.Join(errors.New("the node has ended"), cmd.Wait())
}

// writeConfig writes the first node's files, and stores what Serve needs to know.
func (i Instance) writeConfig(found parts) error {
	encoded, err := json.Marshal(found)
	return errors.Join(err, os.WriteFile(i.Path(partsFile), encoded, 0o600), i.writeMachine(i.Path(""), NodeName, NodeIP, firstPods))
}

// writeMachine fills in the files of the folder config for one node.
func (i Instance) writeMachine(dir, name, address, pods string) error {
	templates, err := template.New("").Option("missingkey=error").ParseFS(configs, "config/*")
	if err != nil {
		return err
	}
	values := map[string]string{
		"Dir": dir, "NodeName": name, "NodeIP": address, "OwnPods": pods, "FirstIP": NodeIP, "PKI": i.Path("pki"), "Kubeconfig": i.Kubeconfig(),
		"PodCIDR": PodCIDR, "ServiceCIDR": ServiceCIDR, "ClusterDNS": clusterDNS,
		"Registry": registryAddress, "CNIDir": cniDir, "PauseImage": pauseImage, "CoreDNSImage": coreDNSImage,
	}
	if err := os.MkdirAll(filepath.Join(dir, "config"), 0o700); err != nil {
		return err
	}
	for _, t := range templates.Templates() {
		var text strings.Builder
		if err := t.Execute(&text, values); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "config", t.Name()), []byte(text.String()), 0o644); err != nil {
			return err
		}
	}
	return nil
}
