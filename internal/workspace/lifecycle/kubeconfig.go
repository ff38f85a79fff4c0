package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// tokenLifetime only has to outlast a workspace's run: the next build revokes the token.
const tokenLifetime = 365 * 24 * time.Hour

// publish makes this build's kubeconfig. Coder keeps old metadata for ever, so
// the administrator's certificate, which cannot be revoked, is never handed out.
func (s *starter) publish(ctx context.Context) (spec.Facts, error) {
	account, binding := s.Render.Access()
	if err := s.Write.Replace(ctx, s.inner.Client, account, binding); err != nil {
		return spec.Facts{}, err
	}
	if err := s.revoke(ctx, s.inner, account.GetName()); err != nil {
		return spec.Facts{}, err
	}
	token, err := s.Token(ctx, s.inner, kube.KeyOf(account), tokenLifetime)
	if err != nil {
		return spec.Facts{}, err
	}
	return spec.Facts{Endpoint: s.inner.Server.Server, Kubeconfig: s.Render.Kubeconfig(s.inner.Server, token)}, nil
}

// revoke deletes the service account of every published kubeconfig but one.
func (w *Workspace) revoke(ctx context.Context, inner *cluster.Connection, spare string) error {
	keys, err := kube.ListKeys(ctx, inner.Client, kube.ServiceAccounts.Key(w.Build.AccessNamespace(), ""), render.LabelAccess)
	if err != nil {
		return err
	}
	return w.Write.Delete(ctx, inner.Client, apply.Any, slices.DeleteFunc(keys, func(key kube.Key) bool { return key.Name == spare })...)
}
