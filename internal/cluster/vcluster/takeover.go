package vcluster

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// This file hands a cluster from the provider to the built-in installer. Each step can be
// repeated, and none deletes or recreates an object of the release.

// helmManager is the name under which the provider's Helm owns fields.
const helmManager = "helm"

// providersObjects waits for the provider's last Helm run, and lists what that has installed.
func (b builtIn) providersObjects(ctx context.Context) ([]spec.Ref, error) {
	p := provider(b)
	if found, err := p.find(ctx); err != nil {
		return nil, err
	} else if found != nil {
		b.Report.Infof("Taking the cluster over from the vcluster provider")
		if err := p.awaitIdle(ctx); err != nil {
			return nil, err
		}
	}
	installed, err := b.installedByHelm(ctx)
	return refsOf(installed), err
}

// installedByHelm returns the objects of the release's deployed revision.
func (b builtIn) installedByHelm(ctx context.Context) (installed []*kube.Object, _ error) {
	revisions, err := kube.List[corev1.Secret](ctx, b.Client, kube.Secrets.Key(b.Build.Namespace, ""), helmchart.ReleaseSelector(spec.ClusterName)+",status=deployed")
	if err != nil {
		return nil, err
	}
	for _, revision := range revisions {
		objects, err := helmchart.InstalledObjects(revision)
		if err == nil {
			err = b.place(ctx, objects)
		}
		if err != nil {
			b.Report.Warnf("%s could not be read, so objects that the chart's values no longer ask for stay: %v", kube.Describe("Secret", revision), err)
			continue
		}
		installed = append(installed, objects...)
	}
	return installed, nil
}

func (b builtIn) takeOver(ctx context.Context, stored *storedRelease) error {
	if err := b.detachProvider(ctx); err != nil {
		return err
	}
	// Without these Secrets, no `helm uninstall` can destroy the cluster.
	revisions, err := kube.ListKeys(ctx, b.Client, kube.Secrets.Key(b.Build.Namespace, ""), helmchart.ReleaseSelector(spec.ClusterName))
	if err != nil {
		return err
	}
	if err := b.Write.Delete(ctx, b.Client, apply.Any, revisions...); err != nil {
		return err
	}
	return b.adoptFields(ctx, kube.KeysOf(stored.Objects))
}

// detachProvider deletes the VCluster without the provider's cleanup, which would destroy the data. It removes the
// finalizer, and deletes the object only if that is still so. Otherwise the provider has put it back, and it tries again.
func (b builtIn) detachProvider(ctx context.Context) error {
	err := b.Write.Each(ctx, b.Client, []kube.Key{provider(b).key()}, func(_ int, live *kube.Object) error {
		if live == nil || !b.Build.Owns(live) {
			return nil
		}
		return apply.DeleteNow(ctx, b.Client, live)
	})
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	return err
}

// adoptFields makes the fields that Helm has set the provisioner's. Server-side apply
// would otherwise keep such a field after the template's values have dropped it.
func (b builtIn) adoptFields(ctx context.Context, keys []kube.Key) error {
	return b.Write.Each(ctx, b.Client, keys, func(i int, live *kube.Object) error {
		if live == nil || !b.owns(live) {
			return nil
		}
		entries, changed := adopted(live.GetManagedFields())
		if !changed {
			return nil
		}
		patch := b.Write.Stamped(&kube.Object{}, live)
		patch.SetManagedFields(entries)
		_, err := b.Client.Patch(ctx, keys[i], patch, metav1.PatchOptions{})
		return err
	})
}

// adopted renames Helm's entry to the one that the provisioner's applies have, unless there is one.
func adopted(entries []metav1.ManagedFieldsEntry) (_ []metav1.ManagedFieldsEntry, changed bool) {
	applied := slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == kube.FieldManager && e.Operation == metav1.ManagedFieldsOperationApply
	})
	i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == helmManager && e.Subresource == "" })
	if applied || i < 0 {
		return entries, false
	}
	entries[i].Manager, entries[i].Operation = kube.FieldManager, metav1.ManagedFieldsOperationApply
	return entries, true
}
