package cluster

import (
	"context"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
)

// authorizerLag is how long an API server may take to honour a new RoleBinding.
const authorizerLag = 10 * time.Second

// ownerTokenLifetime outlasts any build.
const ownerTokenLifetime = 24 * time.Hour

// AsOwner returns a connection with the rights of the workspace's owner and no more. It is for all
// that the owner can have a say in: Helm's records, a manifest's content, and what a snapshot has paused.
// It ends with inner, which it is if the owner administers the whole cluster.
func (w *Workspace) AsOwner(ctx context.Context, inner *Connection) (*Connection, error) {
	if !w.Build.Kind.Is().Confined {
		return inner, nil
	}
	account, binding := render.Renderer{Build: w.Build.Build}.TemplateAccess()
	if err := w.Write.Replace(ctx, inner.Client, account, binding); err != nil {
		return nil, err
	}
	token, err := w.Token(ctx, inner, kube.KeyOf(account), ownerTokenLifetime)
	if err != nil {
		return nil, err
	}
	owner := *inner
	owner.Config = rest.AnonymousClientConfig(inner.Config)
	owner.Config.BearerToken = token
	if owner.Client, err = kube.New(owner.Config); err != nil {
		return nil, err
	}
	return &owner, AwaitRight(ctx, owner.Client, kube.KeyOf(account))
}

// Token returns a new token of a service account, and keeps it from the log.
func (w *Workspace) Token(ctx context.Context, inner *Connection, account kube.Key, lifetime time.Duration) (string, error) {
	answer, err := inner.Create(ctx, account, kube.FromTyped("authentication.k8s.io/v1", "TokenRequest", &authenticationv1.TokenRequest{
		ObjectMeta: metav1.ObjectMeta{Name: account.Name},
		Spec:       authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))},
	}), metav1.CreateOptions{}, "token")
	if err != nil {
		return "", err
	}
	granted, err := kube.As[authenticationv1.TokenRequest](answer)
	if err != nil {
		return "", err
	}
	w.Report.Hide(granted.Status.Token)
	return granted.Status.Token, nil
}

// AwaitRight waits until a new RoleBinding lets a client read an object.
func AwaitRight(ctx context.Context, client *kube.Client, key kube.Key) error {
	for began, backoff := time.Now(), kube.Eager(); ; {
		_, err := client.Get(ctx, key)
		if !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) || time.Since(began) > authorizerLag {
			return err
		}
		if err := kube.Pause(ctx, backoff()); err != nil {
			return err
		}
	}
}

// MissingGrant returns the RoleBinding that [Workspace.Grant] would create, or nil.
func (w *Workspace) MissingGrant(ctx context.Context) (*kube.Object, error) {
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

// Grant gives the provisioner its rights in the workspace's namespace, so that
// it needs none on other namespaces' Secrets.
func (w *Workspace) Grant(ctx context.Context) error {
	binding, err := w.MissingGrant(ctx)
	if err != nil || binding == nil {
		return err
	}
	if _, err := w.Client.Create(ctx, kube.KeyOf(binding), binding, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return AwaitRight(ctx, w.Client, w.Build.RecordKey())
}
