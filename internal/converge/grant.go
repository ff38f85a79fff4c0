package converge

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// authorizerLag is how long the API server may take to honour a new RoleBinding.
const authorizerLag = 10 * time.Second

// grant gives the provisioner its rights in the workspace's namespace, so that
// it needs none on other namespaces' Secrets.
func (w *Workspace) grant(ctx context.Context) error {
	if w.host.options.Role == "" {
		return nil
	}
	user, err := w.host.whoAmI(ctx, w.client)
	if err != nil {
		return err
	}
	binding := workspace.Grant(w.build.WorkspaceID, w.host.options.Role, user)
	key := kube.KeyOf(binding)
	if live, err := w.client.Get(ctx, key); err != nil || live != nil {
		return err
	}
	if _, err := w.client.Create(ctx, key, binding, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	for began, backoff := time.Now(), kube.Eager(); ; {
		_, err := w.client.Get(ctx, w.recordKey())
		if !apierrors.IsForbidden(err) || time.Since(began) > authorizerLag {
			return err
		}
		if err := kube.Pause(ctx, backoff()); err != nil {
			return err
		}
	}
}
