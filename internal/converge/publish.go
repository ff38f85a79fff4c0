package converge

import (
	"context"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// tokenLifetime only has to outlast a workspace's run: the next build revokes the token.
const tokenLifetime = 365 * 24 * time.Hour

// publish makes this build's kubeconfig. Coder keeps old metadata for ever, so
// the provider's certificate, which cannot be revoked, is never handed out.
func (s *starter) publish(ctx context.Context) (workspace.Facts, error) {
	account, binding := s.render.Access()
	if err := s.replace(ctx, s.inner.Client, account, binding); err != nil {
		return workspace.Facts{}, err
	}
	if err := s.revoke(ctx, s.inner, account.GetName()); err != nil {
		return workspace.Facts{}, err
	}
	answer, err := s.inner.Create(ctx, kube.KeyOf(account), workspace.Object("authentication.k8s.io/v1", "TokenRequest", &authenticationv1.TokenRequest{
		ObjectMeta: metav1.ObjectMeta{Name: account.GetName()},
		Spec:       authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}), metav1.CreateOptions{}, "token")
	if err != nil {
		return workspace.Facts{}, err
	}
	granted, err := kube.As[authenticationv1.TokenRequest](answer)
	if err != nil {
		return workspace.Facts{}, err
	}
	s.report.Hide(granted.Status.Token)
	return workspace.Facts{Endpoint: s.inner.server.Server, Kubeconfig: s.render.Kubeconfig(s.inner.server, granted.Status.Token)}, nil
}

// revoke deletes the service account of every published kubeconfig but one.
func (w *Workspace) revoke(ctx context.Context, inner *innerCluster, spare string) error {
	keys, err := find(ctx, inner.Client, accounts.key(w.build.AccessNamespace(), ""), workspace.LabelAccess)
	if err != nil {
		return err
	}
	return w.remove(ctx, inner.Client, always, slices.DeleteFunc(keys, func(key kube.Key) bool { return key.Name == spare })...)
}
