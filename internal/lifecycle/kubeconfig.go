package lifecycle

import (
	"context"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/apply"
	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/render"
	"github.com/coder-vcluster/provisionerd/internal/spec"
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
	answer, err := s.inner.Create(ctx, kube.KeyOf(account), kube.FromTyped("authentication.k8s.io/v1", "TokenRequest", &authenticationv1.TokenRequest{
		ObjectMeta: metav1.ObjectMeta{Name: account.GetName()},
		Spec:       authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}), metav1.CreateOptions{}, "token")
	if err != nil {
		return spec.Facts{}, err
	}
	granted, err := kube.As[authenticationv1.TokenRequest](answer)
	if err != nil {
		return spec.Facts{}, err
	}
	s.Report.Hide(granted.Status.Token)
	return spec.Facts{Endpoint: s.inner.Server.Server, Kubeconfig: s.Render.Kubeconfig(s.inner.Server, granted.Status.Token)}, nil
}

// revoke deletes the service account of every published kubeconfig but one.
func (w *Workspace) revoke(ctx context.Context, inner *cluster.Connection, spare string) error {
	keys, err := kube.ListKeys(ctx, inner.Client, kube.ServiceAccounts.Key(w.Build.AccessNamespace(), ""), render.LabelAccess)
	if err != nil {
		return err
	}
	return w.Write.Delete(ctx, inner.Client, apply.Any, slices.DeleteFunc(keys, func(key kube.Key) bool { return key.Name == spare })...)
}
