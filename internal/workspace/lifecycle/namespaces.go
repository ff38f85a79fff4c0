package lifecycle

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// readInnerNamespace returns the agents' namespace, or nil. It refuses somebody else's in a cluster that is shared.
func (s *starter) readInnerNamespace(ctx context.Context) (*kube.Object, error) {
	key := kube.Namespaces.Key("", s.Build.InnerNamespace())
	live, err := s.inner.Get(ctx, key)
	if err == nil && live != nil && s.Build.Kind.Confined() {
		err = s.Build.CheckOwns(key, live)
	}
	return live, err
}

func (s *starter) applyInnerNamespace(ctx context.Context) error {
	namespace := s.Render.InnerNamespace()
	key := kube.KeyOf(namespace)
	live, err := s.readInnerNamespace(ctx)
	if err == nil && live != nil && live.GetDeletionTimestamp() != nil {
		err = s.awaitNamespaceGone(ctx, key)
	}
	if err != nil {
		return err
	}
	if err := s.Write.Apply(ctx, s.inner.Client, []*kube.Object{namespace}, nil); err != nil {
		return err
	}
	if live == nil {
		return nil
	}
	return s.protectAgain(ctx, key, live, &metav1.ObjectMeta{})
}

// applyPolicies gives the cluster its admission policies, once in a start. No webhook can refuse those.
func (s *starter) applyPolicies(ctx context.Context) error {
	if s.hasPolicies {
		return nil
	}
	s.hasPolicies = true
	// The template's own flags may have switched these policies off again.
	if err := s.Write.Replace(ctx, s.inner.Client, slices.Concat(s.Render.Limits(), s.Render.InternalServices())...); err != nil && !errors.Is(err, kube.ErrNotServed) {
		return err
	}
	err := s.Write.Replace(ctx, s.inner.Client, slices.Concat(s.Render.Protection(), s.Render.Unpublished())...)
	if errors.Is(err, kube.ErrNotServed) {
		s.Report.Warnf("Before Kubernetes 1.30 a cluster has no admission policies, so nothing keeps `kubectl delete` from the volumes and the agent.")
		return nil
	}
	return err
}

// createPrerequisites makes the template's other namespaces, and the like, where they are missing. The template may declare them too, and then says what they hold.
func (s *starter) createPrerequisites(ctx context.Context) error {
	for _, object := range s.Render.Prerequisites() {
		key := kube.KeyOf(object)
		live, err := s.inner.Get(ctx, key)
		switch {
		case err != nil || live == nil:
		case live.GetDeletionTimestamp() == nil:
			err = s.protectAgain(ctx, key, live, &metav1.ObjectMeta{})
		case key.Kind == kube.Namespaces.Name() && slices.Contains(s.AgentNamespaces(), key.Name):
			live, err = nil, s.awaitNamespaceGone(ctx, key)
		}
		if err == nil && live == nil {
			err = s.Write.Each(ctx, s.inner.Client, []kube.Key{key}, func(_ int, live *kube.Object) (err error) {
				if live == nil {
					_, err = kube.Put(ctx, s.inner.Client, object)
				}
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// protectAgain ends an owner's permission to delete an object, which lasts until the next start, and restores its labels and annotations.
func (s *starter) protectAgain(ctx context.Context, key kube.Key, live, wanted metav1.Object) error {
	missing := func(has, wants map[string]string) map[string]any {
		entries := map[string]any{}
		for name, value := range wants {
			if found, ok := has[name]; !ok || found != value {
				entries[name] = value
			}
		}
		return entries
	}
	labels, annotations := missing(live.GetLabels(), wanted.GetLabels()), missing(live.GetAnnotations(), wanted.GetAnnotations())
	if _, allowed := live.GetAnnotations()[spec.AnnotationAllowDelete]; !allowed && len(labels)+len(annotations) == 0 {
		return nil
	}
	annotations[spec.AnnotationAllowDelete] = nil
	return s.Write.Patch(ctx, s.inner.Client, map[string]any{"metadata": map[string]any{"labels": labels, "annotations": annotations}}, key)
}
