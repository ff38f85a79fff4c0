package lifecycle

import (
	"context"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// showClasses brings a vcluster's copies of the management cluster's classes up to date.
// The workspace works without them, so a refusal is only a warning.
func (s *starter) showClasses(ctx context.Context) error {
	if s.Build.Kind != spec.KindVCluster {
		return nil
	}
	err := s.syncClasses(kube.WithoutServerRetries(ctx))
	if kube.IsStatus(err) {
		s.Report.Warnf("The cluster may not show the management cluster's classes as they are: %v", await.Explain(err))
		return nil
	}
	return err
}

func (s *starter) syncClasses(ctx context.Context) error {
	wanted := s.Render.Classes()
	live, err := kube.GetAll(ctx, s.inner.Client, kube.KeysOf(wanted))
	if err != nil {
		return err
	}
	var ours []*kube.Object
	for i, object := range wanted {
		// A class of the same name that the owner or the template has made stays as it is.
		if key := kube.KeyOf(object); (live[i] == nil || live[i].GetLabels()[spec.LabelClass] != "") && !s.declares(key) {
			ours = append(ours, object)
		}
	}
	if err := s.Write.Replace(ctx, s.inner.Client, ours...); err != nil {
		return err
	}
	found, err := kube.InParallel(ctx, []kube.Kind{kube.StorageClasses, kube.IngressClasses}, func(ctx context.Context, kind kube.Kind) ([]kube.Key, error) {
		return kube.ListKeys(ctx, s.inner.Client, kind.Key("", ""), spec.LabelClass)
	})
	if err != nil {
		return err
	}
	stale := slices.DeleteFunc(slices.Concat(found...), func(key kube.Key) bool { return slices.Contains(kube.KeysOf(ours), key) })
	return s.Write.Delete(ctx, s.inner.Client, s.Build.Owns, stale...)
}

// declares says whether the template has an object of a kind that has no namespace.
func (s *starter) declares(key kube.Key) bool {
	return slices.ContainsFunc(s.Spec.ManifestObjects(spec.TargetCluster), func(object *kube.Object) bool {
		return object.GroupVersionKind() == key.GroupVersionKind && object.GetName() == key.Name
	})
}
