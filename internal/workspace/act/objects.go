// Package act holds the actions that a plan can have, whatever the kind of cluster. An action decides
// nothing about data. It writes behind the fence, and can be repeated after an interruption.
package act

import (
	"context"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/helmrelease"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Acquire makes the build the record's holder, and stores a change with the same write.
type Acquire func(*record.Record)

func (a Acquire) Do(ctx context.Context, t cluster.Target) error { return t.Store.Acquire(ctx, a) }

// Warn logs a warning about one of the plan's changes. A preview lists the change in its place.
type Warn string

func (a Warn) Do(_ context.Context, t cluster.Target) error {
	t.Report.Warnf("%s", string(a))
	return nil
}

// Note is a [Warn] that stays on the workspace's page.
type Note struct{ Reason string }

func (a Note) Do(_ context.Context, t cluster.Target) error {
	t.Report.Note("", a.Reason, "")
	return nil
}

// ApplyToHost applies objects that no inventory lists, since they last as long as the cluster.
type ApplyToHost struct{ Objects []*kube.Object }

func (a ApplyToHost) Do(ctx context.Context, t cluster.Target) error {
	return t.ApplyToHost(ctx, a.Objects...)
}

func inventoryOf(t cluster.Target, target spec.Target) *apply.Inventory {
	if target == spec.TargetHost {
		return t.Inventory(target, t.Client)
	}
	return t.Inventory(target, t.Inner.Client)
}

// Apply lists objects in the record's inventory, and applies them. The start fails if one of them does.
type Apply struct {
	To      spec.Target
	Objects []*kube.Object
}

func (a Apply) Do(ctx context.Context, t cluster.Target) error {
	inventory := inventoryOf(t, a.To)
	inventory.Lenient = false
	return inventory.Add(ctx, a.Objects)
}

// Prune is [apply.Inventory.Prune].
type Prune struct {
	From spec.Target
	Refs []spec.Ref
}

func (a Prune) Do(ctx context.Context, t cluster.Target) error {
	return inventoryOf(t, a.From).Prune(ctx, a.Refs)
}

// Patch merges fields into an object of the workspace's cluster.
type Patch struct {
	Key    kube.Key
	Fields map[string]any
}

func (a Patch) Do(ctx context.Context, t cluster.Target) error {
	return t.Write.Patch(ctx, t.Inner.Client, a.Fields, a.Key)
}

// CreateIfMissing makes an object in the workspace's cluster, and leaves one of that name as it is.
type CreateIfMissing struct{ Object *kube.Object }

func (a CreateIfMissing) Do(ctx context.Context, t cluster.Target) error {
	return t.Write.Each(ctx, t.Inner.Client, []kube.Key{kube.KeyOf(a.Object)}, func(_ int, live *kube.Object) (err error) {
		if live == nil {
			_, err = kube.Put(ctx, t.Inner.Client, a.Object)
		}
		return err
	})
}

// Uninstall removes a Helm release that has left the template. A lenient start goes on if that fails.
type Uninstall struct{ Name spec.ReleaseName }

func (a Uninstall) Do(ctx context.Context, t cluster.Target) error {
	work, cancel := inventoryOf(t, spec.TargetCluster).Budget(ctx)
	defer cancel()
	t.Report.Infof("Uninstalling %s, which is no longer in the template", a.Name)
	return t.Tolerate(ctx, "The removal of "+a.Name.String(), helmrelease.Uninstall(work, t, a.Name))
}
