package helmrelease

import (
	"context"
	"errors"
	"fmt"
	"io"

	helmkube "helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// careful is Helm's client, with the provisioner's rules about data and its explanations.
type careful struct {
	helmkube.Interface
	session *session
}

// Build reads the objects of the new revision and those of the last, so Helm compares like with like.
func (c careful) Build(manifest io.Reader, validate bool) (helmkube.ResourceList, error) {
	resources, err := c.Interface.Build(manifest, validate)
	for _, info := range resources {
		if object, ok := info.Object.(*kube.Object); ok && c.session.adapt != nil {
			c.session.adapt(object)
		}
	}
	return resources, err
}

func keyOf(info *resource.Info) kube.Key {
	return kube.Key{GroupVersionKind: info.Mapping.GroupVersionKind, Namespace: info.Namespace, Name: info.Name}
}

// hookOf returns the events of a hook, or "" for an object of the release itself.
func hookOf(info *resource.Info) string {
	annotations, _ := meta.NewAccessor().Annotations(info.Object) // Every object that Helm has built has metadata.
	return annotations[releasev1.HookAnnotation]
}

// isKept says that Helm may not delete an object. A hook is the chart's scratch space.
func isKept(info *resource.Info) bool { return apply.HoldsData(keyOf(info).Kind) && hookOf(info) == "" }

// deletable returns those of some objects that Helm may delete, once no claim depends on them.
func (c careful) deletable(leaving helmkube.ResourceList) (deletable helmkube.ResourceList, _ error) {
	s := c.session
	for _, info := range leaving {
		key := keyOf(info)
		live, err := s.inner.Get(s.ctx, key)
		empty := workload.New(key.GroupVersionKind)
		_, runsPods := workload.Of(empty)
		switch {
		case errors.Is(err, kube.ErrNotServed) || err == nil && live == nil:
			continue
		case err == nil && live.GetAnnotations()["meta.helm.sh/release-name"] != "" && !helmchart.InstalledBy(live, s.name.Namespace, s.name.Name):
			// Another release has taken it over, which Helm (4.2) does not check.
			continue
		case err == nil && isKept(info):
			s.Report.Warnf("%s is no longer part of %s. It is kept, since it may hold data.", key, s.name)
			continue
		case err == nil && (runsPods || empty == nil):
			err = s.Inventory(spec.TargetCluster, s.inner.Client).KeepClaims(s.ctx, live)
		}
		if err != nil {
			return nil, err
		}
		deletable = append(deletable, info)
	}
	return deletable, nil
}

func (c careful) Delete(resources helmkube.ResourceList, policy metav1.DeletionPropagation) (*helmkube.Result, []error) {
	result, errs := &helmkube.Result{}, []error(nil)
	if deletable, err := c.deletable(resources); err != nil {
		errs = []error{err}
	} else if len(deletable) > 0 {
		result, errs = c.Interface.Delete(deletable, policy)
	}
	c.session.lastDeletion = errors.Join(errs...)
	return result, errs
}

// awaitDeletions waits for those of a release's objects that are being deleted, as its claims are right after an uninstall.
// Helm would adopt such an object, which then goes, and no pod can use such a claim.
func (c careful) awaitDeletions(resources helmkube.ResourceList) error {
	s := c.session
	ctx, cancel := context.WithTimeout(s.ctx, uninstallTimeout)
	defer cancel()
	going, err := kube.InParallel(ctx, resources, func(ctx context.Context, info *resource.Info) (bool, error) {
		live, err := s.inner.Get(ctx, keyOf(info))
		if errors.Is(err, kube.ErrNotServed) {
			return false, nil
		}
		return live != nil && live.GetDeletionTimestamp() != nil, err
	})
	for i, info := range resources {
		if key := keyOf(info); err == nil && going[i] {
			err = await.Gone(ctx, s.Report, s.inner.Client, key, func(object *metav1.PartialObjectMetadata) []await.Trouble {
				return await.FinalizerTroubles(key.Kind, object, "Delete the pods that use it, or remove its finalizers.")
			})
		}
	}
	return err
}

// Update deletes what original has and target lacks. An install calls it too, if some of its objects exist.
func (c careful) Update(original, target helmkube.ResourceList, options ...helmkube.ClientUpdateOption) (*helmkube.Result, error) {
	if err := c.awaitDeletions(target); err != nil {
		return &helmkube.Result{}, err
	}
	deletable, err := c.deletable(original.Difference(target))
	if err != nil {
		return &helmkube.Result{}, err
	}
	return c.Interface.Update(append(original.Intersect(target), deletable...), target, options...)
}

func (c careful) GetWaiter(strategy helmkube.WaitStrategy) (helmkube.Waiter, error) {
	return waiter{c.session, strategy == helmkube.HookOnlyStrategy}, nil
}

func hookFailure(info *resource.Info, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the %s hook %s: %w", hookOf(info), keyOf(info), err)
}
