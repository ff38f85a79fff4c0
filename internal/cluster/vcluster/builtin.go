package vcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// builtIn is the installer that renders the chart with Helm's library, and applies the objects as the
// provisioner applies any others. It has no state such as Helm's pending-install for a killed build to leave.
type builtIn struct{ *cluster.Workspace }

func (b builtIn) find(ctx context.Context) (*release, error) {
	stored, err := b.load(ctx)
	if err != nil || stored == nil {
		return nil, err
	}
	found := &release{chart: stored.Chart, values: stored.Values}
	reason, remedy := "its install was interrupted", "Start the workspace again."
	if stored.Deleting {
		found.state, reason, remedy = cluster.Deleting, "its deletion was interrupted", "Delete the workspace again, or start it to keep what is left."
	}
	found.troubles = []await.Trouble{await.NewTrouble(report.Blocked, describeChart(stored.Chart), reason, remedy, await.Forever)}
	return found, nil
}

// install applies every object at every start, which also wakes the control plane and restores what was deleted.
func (b builtIn) install(ctx context.Context, s *starter) error {
	stored, err := b.prepare(ctx, s)
	if err != nil {
		return err
	}
	if err := b.Store.Update(ctx, func(r *record.Record) { r.Installer = spec.InstallerBuiltIn }); err != nil {
		return err
	}
	if stored.TakingOver {
		if err := b.takeOver(ctx, stored); err != nil {
			return err
		}
	}
	if err := despiteNewQuota(ctx, func() error { return b.Write.Apply(ctx, b.Client, stored.Objects, b.checkOwns) }); err != nil {
		return err
	}
	if len(stored.Stale) == 0 && !stored.TakingOver {
		return nil
	}
	if err := b.deleteObjects(ctx, stored.Stale); err != nil {
		return err
	}
	stored.Stale, stored.TakingOver = nil, false
	return b.store(ctx, stored)
}

// owns also accepts what the provider's Helm has made for this workspace.
func (b builtIn) owns(object metav1.Object) bool {
	return b.Build.Owns(object) || helmchart.InstalledBy(object, b.Build.Namespace, spec.ClusterName)
}

func (b builtIn) checkOwns(name fmt.Stringer, object metav1.Object) error {
	if b.owns(object) {
		return nil
	}
	return b.Build.NotOwned(name)
}

// despiteNewQuota repeats a write while a quota that was just made has no status yet, and so refuses everything.
func despiteNewQuota(ctx context.Context, write func() error) error {
	for began, backoff := time.Now(), kube.Backoff(); ; {
		err := write()
		if err == nil || !await.ContainsAny(err.Error(), "status unknown for quota") || time.Since(began) > await.Long || kube.Pause(ctx, backoff()) != nil {
			return err
		}
	}
}

// deleteObjects deletes in reverse order. It names and leaves an object that the provisioner has lost the right to.
func (b builtIn) deleteObjects(ctx context.Context, refs []spec.Ref) error {
	for _, ref := range slices.Backward(refs) {
		key := apply.KeyOfRef(ref)
		switch err := b.Write.Delete(ctx, b.Client, b.owns, key); {
		case apierrors.IsForbidden(err):
			b.Report.Note(key.String(), "the provisioner may not delete it, so it remains", "The operator should delete it.")
		case err != nil && !errors.Is(err, kube.ErrNotServed):
			return err
		}
	}
	return nil
}

// logins ends with Cluster API's copy, which is all that a cluster has that the provider put to sleep.
func (b builtIn) logins() []kube.Key {
	return []kube.Key{exportedLogin(b.Build.Namespace), b.LoginKey()}
}

func (builtIn) hurry(context.Context) {}

func (b builtIn) sleep(ctx context.Context, endPods func(context.Context) error) error {
	// A takeover that was interrupted may have left the provider able to start the control plane.
	if err := b.detachProvider(ctx); err != nil {
		return err
	}
	return endPods(ctx)
}

func (b builtIn) uninstall(ctx context.Context, removeData func(context.Context) error) error {
	stored, err := b.load(ctx)
	if err != nil {
		return err
	}
	// Without a stored release, the control plane is only scaled to zero, and the other objects go with the namespace.
	var refs []spec.Ref
	if stored != nil {
		refs, stored.Deleting = stored.refs(), true
		if err := b.store(ctx, stored); err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context) error{
		b.detachProvider,
		b.withdraw,
		func(ctx context.Context) error { return b.deleteObjects(ctx, refs) },
		removeData,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return b.Write.Delete(ctx, b.Client, b.Build.Owns, b.releaseKey())
}
