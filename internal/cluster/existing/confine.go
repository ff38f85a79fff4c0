package existing

import (
	"context"
	_ "embed"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

//go:embed confine.yaml
var confinement string

// confineOwners gives the cluster the admission policy that keeps owners from undoing their NetworkPolicy.
// All workspaces share it, so it is written outside the fence, and no delete removes it.
func (c existing) confineOwners(ctx context.Context, inner *cluster.Connection) error {
	objects, err := spec.ParseObjects(confinement)
	if err != nil {
		return err
	}
	for _, object := range objects {
		key := kube.KeyOf(object)
		_, err := inner.Apply(ctx, object)
		if apierrors.IsForbidden(err) {
			// The cluster's administrator may have applied it.
			if live, _ := inner.Get(ctx, key); live != nil {
				continue
			}
		}
		if apierrors.IsForbidden(err) || errors.Is(err, kube.ErrNotServed) {
			return &report.Failure{
				Cause: report.Permission, Object: key.String(), Err: err,
				Reason: "it could not be made, and without it the owner could remove the workspace's NetworkPolicy (" + err.Error() + ")",
				Remedy: "The cluster needs Kubernetes 1.30, and the kubeconfig's user the right to create and patch this kind; see docs/clusters.md. " +
					"A template whose isolation block has network_policy = false needs neither.",
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
