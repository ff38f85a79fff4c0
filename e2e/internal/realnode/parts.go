package realnode

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
	"github.com/coder-vcluster/provisionerd/e2e/internal/tools"
)

// Where Debian's packages put their programs.
const (
	systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"
	cniDir     = "/usr/lib/cni"
)

const partsFile = "parts.json"

// parts are the paths of what an instance is made of. They are found before it starts, since it has no route out.
type parts struct {
	Kubernetes                         kube.Binaries
	Scheduler, Kubelet, Proxy, CoreDNS string
	Node, Services, NetPol             string
	// GNULayer and BusyBoxLayer are tar archives.
	GNULayer, BusyBoxLayer string
}

func findParts(ctx context.Context, checkout process.Checkout, progress io.Writer) (p parts, err error) {
	if err := checkDebianPackages(); err != nil {
		return p, err
	}
	if p.Kubernetes, err = kube.FindBinaries(ctx, progress); err != nil {
		return p, err
	}
	for name, path := range map[string]*string{"kube-scheduler": &p.Scheduler, "kubelet": &p.Kubelet, "kube-proxy": &p.Proxy, "coredns": &p.CoreDNS} {
		if *path, err = tools.Find(ctx, progress, name); err != nil {
			return p, err
		}
	}
	fmt.Fprintln(progress, "Building etcd and the NetworkPolicy controller (minutes at first, then cached)")
	for dir, path := range map[string]*string{"e2e/cmd/node": &p.Node, "e2e/cmd/services": &p.Services, "e2e/netpol": &p.NetPol} {
		if *path, err = checkout.Build(ctx, dir); err != nil {
			return p, err
		}
	}
	if p.GNULayer, err = tools.FromScript(ctx, progress, "the GNU image", gnuLayerScript); err != nil {
		return p, err
	}
	p.BusyBoxLayer, err = tools.FromScript(ctx, progress, "the BusyBox image", busyBoxLayerScript)
	return p, err
}

var (
	//go:embed gnu-layer.sh
	gnuLayerScript string
	//go:embed busybox-layer.sh
	busyBoxLayerScript string
)

// checkDebianPackages looks for a program of each package that e2e/node/install-packages.sh installs.
func checkDebianPackages() error {
	var missing []string
	for _, program := range []string{"containerd", "runc", "iptables", "ipset", "conntrack", "ip", "mkfs.ext4", "mmdebstrap"} {
		if !onSystemPath(program) {
			missing = append(missing, program)
		}
	}
	if _, err := os.Stat(cniDir + "/bridge"); err != nil {
		missing = append(missing, cniDir+"/bridge")
	}
	if len(missing) > 0 {
		return fmt.Errorf("the real node needs %q; on Debian, e2e/node/install-packages.sh installs them", missing)
	}
	return nil
}

func onSystemPath(program string) bool {
	for _, dir := range filepath.SplitList(systemPath) {
		if _, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return true
		}
	}
	return false
}
