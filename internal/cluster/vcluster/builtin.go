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
	found := &release{chart: stored.Chart, values: stored.Values, stored: stored}
	reason, remedy := "its install was interrupted", "Start the workspace again."
	if stored.Deleting {
		found.state, reason, remedy = cluster.Deleting, "its deletion was interrupted", "Delete the workspace again, or start it to keep what is left."
	}
	found.troubles = []await.Trouble{await.NewTrouble(report.Blocked, describeChart(stored.Chart), reason, remedy, await.Forever)}
	return found, nil
}

// applyRelease applies every object at every start, which also wakes the control plane and restores what was deleted.
type applyRelease struct{ *storedRelease }

func (a applyRelease) Do(ctx context.Context, t cluster.Target) error {
	b, stored := builtIn{t.Workspace}, a.storedRelease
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
		if kube.RefusalOf(err).Cause != kube.QuotaUncounted || time.Since(began) > await.Long || kube.Pause(ctx, backoff()) != nil {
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

// pooledDefaults is how many of the [wakeDefaults] count towards a pool's key, which spares have stored. A spare that
// lacks a later one is restarted with it when it is taken, which is still quicker than a new cluster.
const pooledDefaults = 1

// Pool implements [cluster.Spare]. Any other chart or values would restart the control plane.
func (c *virtual) Pool(ctx context.Context, s *cluster.Start) (string, error) {
	if err := c.SurveyAPIs(ctx, s); err != nil {
		return "", err
	}
	if c.chosen != spec.InstallerBuiltIn {
		return "", cluster.ErrNoSpares
	}
	return spec.Digest([]string{s.Spec.Cluster.VCluster.Chart.String(), valuesWith(s.Render, pooledDefaults)}), nil
}

// Withdraw implements [cluster.Spare].
func (c *virtual) Withdraw(ctx context.Context) error {
	installer := builtIn{c.Workspace}
	stored, err := installer.load(ctx)
	if err != nil || stored == nil {
		return err
	}
	return installer.deleteObjects(ctx, slices.DeleteFunc(stored.refs(), func(ref spec.Ref) bool { return ref.Namespace == c.Build.Namespace }))
}
