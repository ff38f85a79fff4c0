package node

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// stopAsInit ends a container's first process. Linux sends such a one only the
// signals that it has a handler for, so without one it lasts until it is killed.
func stopAsInit(p *process.Process, grace time.Duration) {
	deadline := time.Now().Add(grace)
	for !handlesSIGTERM(p.PID()) && time.Now().Before(deadline) {
		select {
		case <-p.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
	p.Stop(time.Until(deadline))
}

// handlesSIGTERM is also true where there is no /proc to tell.
func handlesSIGTERM(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, mask, _ := strings.Cut(string(status), "SigCgt:")
	var caught uint64
	_, err := fmt.Sscanf(mask, "%x", &caught)
	return err != nil || caught&(1<<(syscall.SIGTERM-1)) != 0
}
