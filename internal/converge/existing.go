package converge

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// existing is a cluster that was there before. The workspace has one namespace in it, and touches nothing else.
type existing struct{ lasting }

func (existing) survey(context.Context, *starter) error { return nil }

func (e existing) bringUp(s *starter) []step {
	return []step{{"connect", "cluster", func(ctx context.Context) error {
		login := s.spec.Cluster.Existing
		inner, err := e.connectTo(ctx, login)
		if err != nil {
			return err
		}
		s.inner = inner
		id, err := e.identify(ctx, inner, login)
		if err != nil {
			return err
		}
		if err := e.remember(ctx, func(record *workspace.Record) { record.Login, record.ClusterID = &login, id }); err != nil {
			return err
		}
		if err := s.surveyNetwork(ctx, inner.Client); err != nil {
			return err
		}
		return e.arrive(ctx, s, inner)
	}}}
}

func (e existing) connectTo(ctx context.Context, login workspace.Login) (*innerCluster, error) {
	key := secrets.key(login.Namespace, login.Secret)
	secret, err := kube.Get[corev1.Secret](ctx, e.client, key)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, &report.Failure{
			Cause: report.Unreachable, Object: key.String(), Reason: "there is no such Secret",
			Remedy: "The operator must put the cluster's kubeconfig there. If the cluster is gone for good, delete the workspace with --orphan.",
		}
	}
	inner, err := e.connectWith(ctx, secret, login)
	if err != nil && ctx.Err() == nil && !errors.Is(err, errUnusableLogin) {
		err = &report.Failure{
			Cause: report.Unreachable, Object: "The cluster of " + key.String(), Reason: err.Error(), Err: err,
			Remedy: "Check that it is up, that the provisioner can reach it, and that the kubeconfig is still valid.",
		}
	}
	return inner, err
}

func (e existing) reach(ctx context.Context) (*innerCluster, error) {
	if e.record.Login == nil && e.record.Recovered {
		return nil, e.unknownLogin()
	}
	if e.record.Login == nil || !e.record.Ran() {
		return nil, errNotRunning
	}
	inner, err := e.connectTo(ctx, *e.record.Login)
	if err != nil {
		return nil, err
	}
	if _, err := e.identify(ctx, inner, *e.record.Login); err != nil {
		inner.close()
		return nil, err
	}
	return inner, nil
}

func (e existing) destroy(ctx context.Context) error { return e.removeInnerNamespace(ctx) }

func (e existing) inspect(ctx context.Context) (State, []trouble, error) {
	inner, err := e.reach(ctx)
	if errors.Is(err, errNotRunning) {
		return Absent, nil, nil
	}
	inner.close()
	return Running, nil, err
}
