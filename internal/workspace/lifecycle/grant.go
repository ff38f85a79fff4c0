package lifecycle

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
)

// Ungranted says that the record could not be read, since the provisioner has no rights in the workspace's
// namespace yet. That happens after its account or role has changed. [OpenToChange] then reads it.
func (w *Workspace) Ungranted() bool { return w.ungranted }

// missingGrant returns the RoleBinding that [Workspace.grant] would create, or nil.
func (w *Workspace) missingGrant(ctx context.Context) (*kube.Object, error) {
	if w.Host.Options.Role == "" {
		return nil, nil
	}
	user, err := w.Host.WhoAmI(ctx, w.Client)
	if err != nil {
		return nil, err
	}
	binding := render.Grant(w.Build.Layout, w.Host.Options.Role, user)
	if live, err := w.Client.Get(ctx, kube.KeyOf(binding)); err != nil || live != nil {
		return nil, err
	}
	return binding, nil
}

// grant gives the provisioner its rights in the workspace's namespace, so that
// it needs none on other namespaces' Secrets.
func (w *Workspace) grant(ctx context.Context) error {
	binding, err := w.missingGrant(ctx)
	if err != nil || binding == nil {
		return err
	}
	if _, err := w.Client.Create(ctx, kube.KeyOf(binding), binding, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return cluster.AwaitRight(ctx, w.Client, w.Store.Key())
}
