package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// SurveyQuota counts the objects in the namespace that has the workspace's quota, so that the quota leaves
// room for what this start adds. The quota's own status lacks the kinds that an earlier release did not count.
func (w *Workspace) SurveyQuota(ctx context.Context, s *Start, client *kube.Client, namespace string) error {
	if !w.Existed || !s.Spec.Cluster.Isolation.ResourceQuota {
		return nil
	}
	kinds := []kube.Kind{kube.Secrets, kube.ConfigMaps, kube.Services}
	found, err := kube.InParallel(ctx, kinds, func(ctx context.Context, kind kube.Kind) ([]kube.Key, error) {
		keys, err := kube.ListKeys(ctx, client, kind.Key(namespace, ""), "")
		if apierrors.IsForbidden(err) {
			return nil, nil // The count matters only to a workspace that has filled its quota.
		}
		return keys, err
	})
	if err != nil {
		return err
	}
	s.Render.Site.Present = corev1.ResourceList{}
	for i, kind := range kinds {
		s.Render.Site.Present[workload.CountedAs(kind.GroupVersionKind().GroupKind())] = *resource.NewQuantity(int64(len(found[i])), resource.DecimalSI)
	}
	return nil
}
