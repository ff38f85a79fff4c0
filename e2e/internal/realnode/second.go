package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

const (
	// SecondNodeName is the name of the node that [Instance.AddSecondNode] asks for.
	SecondNodeName = "second"

	secondIP   = "10.200.0.2"
	secondPods = "10.244.128.0/17"
)

// AddSecondNode has a node join that runs only the pods that tolerate the taint dedicated=second:NoSchedule. It does not wait for that.
func (i Instance) AddSecondNode() error { return os.MkdirAll(i.Path(SecondNodeName), 0o700) }

// serveSecond waits to be asked, and then runs a machine of its own inside the first one's namespaces. It always returns an error.
func (s *server) serveSecond(ctx context.Context) error {
	dir := s.Path(SecondNodeName)
	for _, err := os.Stat(dir); err != nil; _, err = os.Stat(dir) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(500 * time.Millisecond):
		}
	}
	log, err := os.Create(s.scope.LogFile(SecondNodeName))
	if err := errors.Join(err, s.writeMachine(dir, SecondNodeName, secondIP, secondPods), listCgroups(dir, SecondNodeName)); err != nil {
		return err
	}
	defer log.Close()
	runtime.LockOSThread() // See isolate.
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, "sh", "config/isolate.sh", "sh", "config/second.sh", s.parts.Kubelet, s.parts.Proxy, s.parts.NetPol)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: ownMachine, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	cable := fmt.Sprintf("ip link add second type veth peer name uplink netns %d && ip link set second master eth0 up && ip route add %s via %s onlink dev eth0", cmd.Process.Pid, secondPods, secondIP)
	if _, err := process.Output(ctx, "", nil, "sh", "-c", cable); err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return errors.Join(errors.New("the second node has ended"), cmd.Wait())
}
