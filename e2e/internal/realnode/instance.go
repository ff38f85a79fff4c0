// Package realnode runs a cluster with a real node, and on request a second: a kubelet, containerd, kube-proxy, CoreDNS
// and NetworkPolicies. It lives in namespaces of its own, has no route out, and needs root.
package realnode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// Every instance has the same addresses, since each has its own network.
const (
	// NodeName is the name of the Node.
	NodeName = "node"
	// NodeIP is where pods reach the API server, and programs that run in the instance's network.
	NodeIP = "10.200.0.1"
	// PodCIDR holds the addresses of pods.
	PodCIDR = "10.244.0.0/16"
	// ServiceCIDR holds the addresses of Services.
	ServiceCIDR = "10.96.0.0/16"

	// firstPods is the first node's half of PodCIDR.
	firstPods       = "10.244.0.0/17"
	clusterDNS      = "10.96.0.10"
	registryAddress = NodeIP + ":5000"
	apiServerPort   = 6443
)

// instancesDir has a folder for each instance. It is not in /tmp, which may be memory or lack extended attributes.
const instancesDir = "/var/tmp/provisionerd-node"

// An Instance is the name of one cluster.
type Instance string

// Path resolves a path in the instance's folder.
func (i Instance) Path(path string) string { return filepath.Join(instancesDir, string(i), path) }

// Kubeconfig is the path of an administrator's kubeconfig. It works inside the instance's network.
func (i Instance) Kubeconfig() string { return i.Path("kubeconfig") }

// Network is the path of the instance's network namespace, for `nsenter --net`.
func (i Instance) Network() string { return i.Path("netns") }

// Running returns the instance with this name, if it is ready for use.
func Running(name string) (Instance, error) {
	i := Instance(name)
	if _, err := os.Stat(i.Kubeconfig()); err == nil {
		// The files of a killed instance remain, and its link may by now lead to another process's network.
		lock, err := i.tryLock()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return i, nil
		} else if err == nil {
			_ = lock.Close()
		}
	}
	return "", fmt.Errorf("no node named %q is running; start one with `make node-up NAME=%s`", name, name)
}

// Entered says whether this process is in the instance's network.
func (i Instance) Entered() bool {
	own, ownErr := os.Stat("/proc/self/ns/net")
	its, err := os.Stat(i.Network())
	return ownErr == nil && err == nil && os.SameFile(own, its)
}

// reserve makes the instance's folder, and holds its lock until the file is closed.
// It first removes what killed instances have left.
func (i Instance) reserve() (*os.File, error) {
	if !regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,31}$`).MatchString(string(i)) {
		return nil, fmt.Errorf("the name %q must consist of at most 32 lowercase letters, digits and hyphens", i)
	}
	unlock, err := process.Lock(instancesDir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := sweep(); err != nil {
		return nil, err
	}
	if err := os.Mkdir(i.Path(""), 0o700); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("a node named %q is already running", i)
	} else if err != nil {
		return nil, err
	}
	return i.tryLock()
}

func (i Instance) tryLock() (*os.File, error) {
	dir, err := os.Open(i.Path(""))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// sweep removes the instances whose lock nobody holds.
func sweep() error {
	entries, err := os.ReadDir(instancesDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		abandoned := Instance(entry.Name())
		lock, err := abandoned.tryLock()
		if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(abandoned.remove(), lock.Close()); err != nil {
			return fmt.Errorf("remove what the node %q left: %w", abandoned, err)
		}
	}
	return nil
}

// remove removes all that outlasts the instance's namespaces. The folder goes last, since it lists the cgroups.
func (i Instance) remove() error {
	if err := i.removeCgroups(); err != nil {
		return err
	}
	return os.RemoveAll(i.Path(""))
}
