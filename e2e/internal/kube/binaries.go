package kube

import (
	"context"
	"io"

	"github.com/coder-vcluster/provisionerd/e2e/internal/tools"
)

// Binaries are the paths of the Kubernetes programs.
type Binaries struct{ APIServer, ControllerManager, Kubectl string }

// FindBinaries gets those that are missing.
func FindBinaries(ctx context.Context, progress io.Writer) (b Binaries, err error) {
	for name, path := range map[string]*string{"kube-apiserver": &b.APIServer, "kube-controller-manager": &b.ControllerManager, "kubectl": &b.Kubectl} {
		if *path, err = tools.Find(ctx, progress, name); err != nil {
			return Binaries{}, err
		}
	}
	return b, nil
}
