// Package existing is the kind existing: a cluster that was there before. The
// workspace has one namespace in it. Outside that, there is only one admission policy for all workspaces.
package existing

import (
	"cmp"
	"context"
	_ "embed"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Kind implements [cluster.Kind].
type Kind struct{ cluster.NoObjects }

// InnerObjects returns the quota and the NetworkPolicy that keep the workspace to its share of the cluster.
func (Kind) InnerObjects(r render.Renderer) []*kube.Object {
	namespace := r.Build.InnerNamespace()
	// Here the cluster's own API server is the one that kubectl in the workspace uses.
	return append(r.Quotas(namespace), r.PodPolicy(namespace, r.Site.Network.APIServers...)...)
}

// Open implements [cluster.Kind].
func (Kind) Open(w *cluster.Workspace) cluster.Cluster {
	return existing{cluster.AlwaysOn{Workspace: w}}
}

type existing struct{ cluster.AlwaysOn }

// Decide refuses a cluster that is not the workspace's, and else records where the workspace is.
func (c existing) Decide(ctx context.Context, s *cluster.Start) (decided cluster.Decision, _ error) {
	login := s.Spec.Cluster.Existing
	inner, err := c.connectTo(ctx, login)
	if err != nil {
		return decided, err
	}
	defer inner.Close()
	uid, err := c.identify(ctx, inner, login)
	decided.Add(cluster.Amend(func(stored *record.Record) { stored.Login, stored.ExistingUID = &login, uid }))
	return decided, err
}

func (c existing) Await(ctx context.Context, s *cluster.Start, _ cluster.Decision) (*cluster.Handle, error) {
	var inner *cluster.Connection
	if err := c.Report.Step("connect", "cluster", func() (err error) {
		if inner, err = c.connectTo(ctx, s.Spec.Cluster.Existing); err != nil {
			return err
		}
		if s.Spec.Cluster.Isolation.NetworkPolicy {
			if err := c.confineOwners(ctx, inner); err != nil {
				return err
			}
		}
		if s.Render.Site.OpenShift, err = inner.IsOpenShift(ctx); err != nil {
			return err
		}
		if err := c.SurveyNetwork(ctx, s, inner.Client); err != nil {
			return err
		}
		if err := c.SurveyQuota(ctx, s, inner.Client, c.Build.InnerNamespace()); err != nil {
			return err
		}
		return c.RecordReady(ctx, inner)
	}); err != nil {
		inner.Close()
		return nil, err
	}
	return &cluster.Handle{Target: cluster.Target{Workspace: c.Workspace, Inner: inner}, Start: s}, nil
}

func (c existing) connectTo(ctx context.Context, login spec.Login) (*cluster.Connection, error) {
	key := kube.Secrets.Key(login.Namespace, login.Secret)
	secret, err := kube.Get[corev1.Secret](ctx, c.Client, key)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, &report.Failure{
			Cause: report.Unreachable, Object: key.String(), Reason: "there is no such Secret",
			Remedy: "The operator must put the cluster's kubeconfig there. If the cluster is gone for good, delete the workspace with --orphan.",
		}
	}
	inner, err := c.ConnectWith(ctx, secret, login)
	if err != nil && ctx.Err() == nil && !errors.Is(err, cluster.ErrUnusableLogin) {
		err = &report.Failure{
			Cause: report.Unreachable, Object: "The cluster of " + key.String(), Reason: err.Error(), Err: err,
			Remedy: "Check that it is up, that the provisioner can reach it, and that the kubeconfig is still valid.",
		}
	}
	return inner, err
}

func (c existing) Connect(ctx context.Context) (*cluster.Connection, error) {
	if c.Store.Record.Login == nil && c.Store.Record.Recovered {
		return nil, c.unknownLogin()
	}
	if c.Store.Record.Login == nil || !c.Store.Record.Ran() {
		return nil, cluster.ErrNotRunning
	}
	inner, err := c.connectTo(ctx, *c.Store.Record.Login)
	if err != nil {
		return nil, err
	}
	if _, err := c.identify(ctx, inner, *c.Store.Record.Login); err != nil {
		inner.Close()
		return nil, err
	}
	return inner, nil
}

func (c existing) Destroy(ctx context.Context) error { return c.DeleteInnerNamespace(ctx, c.Connect) }

func (c existing) Inspect(ctx context.Context) (cluster.State, []await.Trouble, error) {
	inner, err := c.Connect(ctx)
	if errors.Is(err, cluster.ErrNotRunning) {
		return cluster.Absent, nil, nil
	}
	inner.Close()
	return cluster.Running, nil, err
}

// Requests implements [cluster.Tenant].
func (c existing) Requests(ctx context.Context) (workload.Requests, error) {
	inner, err := c.Connect(ctx)
	if err != nil {
		return workload.Requests{}, err
	}
	defer inner.Close()
	return cluster.RequestsIn(ctx, inner.Client, c.Build.InnerNamespace())
}

// identify returns the cluster's id. It refuses a cluster that is not the workspace's, unless that
// has the workspace's namespace, as one does that was restored from a backup.
func (c existing) identify(ctx context.Context, inner *cluster.Connection, login spec.Login) (string, error) {
	id, err := kube.UID(ctx, inner.Client, kube.Namespaces.Key("", metav1.NamespaceSystem))
	if err != nil || !record.IsAnotherCluster(cmp.Or(c.Store.Record.ExistingUID, c.Build.ExistingUID), id) {
		return id, err
	}
	if live, err := inner.Get(ctx, kube.Namespaces.Key("", c.Build.InnerNamespace())); err != nil || live != nil {
		return id, err
	}
	return "", &report.Failure{
		Cause: report.Foreign, Object: "The cluster of " + kube.Secrets.Key(login.Namespace, login.Secret).String(),
		Reason: "the workspace was made in another cluster, and this one does not have it, so nothing was changed",
		Remedy: "The operator must put that cluster's kubeconfig back, or restore the workspace here. If that cluster is gone for good, delete the workspace with --orphan.",
	}
}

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
