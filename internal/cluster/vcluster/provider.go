package vcluster

import (
	"context"
	"errors"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/act"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// ProviderKind is the object by which cluster-api-provider-vcluster is asked for a release.
const ProviderKind kube.Kind = "infrastructure.cluster.x-k8s.io/v1alpha1 VCluster"

// providersClaim is the one claim that the provider deletes when it uninstalls a release.
const providersClaim = "data-" + controlPlanePod

// provider is the installer that leaves Helm to cluster-api-provider-vcluster.
type provider struct{ *cluster.Workspace }

// providerObjects returns what the provider and Cluster API need. The Cluster comes last, since it sets them to work.
func providerObjects(r render.Renderer, values string) []*kube.Object {
	// The provider (v0.2.2) would make the kubeconfig's Secret without its label, so it is made first, empty.
	return append(clusterapi.ResourceSets(r), clusterapi.KubeconfigSecret(r, nil), providerObject(r, values), clusterapi.Cluster(r, ProviderKind))
}

func providerObject(r render.Renderer, values string) *unstructured.Unstructured {
	meta := r.HostMeta(spec.ClusterName)
	// Without this the provider's main branch (October 2025) loops on "no controller owner reference found".
	meta.Annotations = map[string]string{"vcluster.loft.sh/skip-infrastructure-cluster-patch": "true"}
	chart := r.Spec.Cluster.VCluster.Chart
	return kube.Custom(ProviderKind, meta, map[string]any{
		"controlPlaneEndpoint": map[string]any{"host": r.Build.InternalHost(), "port": int64(443)},
		"helmRelease": map[string]any{
			"chart":  map[string]any{"repo": chart.Repo, "name": chart.Name, "version": chart.Version},
			"values": values,
		},
	})
}

func (p provider) key() kube.Key { return ProviderKind.Key(p.Build.Namespace, spec.ClusterName) }

func (p provider) survey(ctx context.Context, s *cluster.Start) error {
	if chart := s.Spec.Cluster.VCluster.Chart; helmchart.IsOCI(chart) {
		return &report.Failure{
			Cause: report.Helm, Object: describeChart(chart), Reason: "the vcluster provider takes no chart from an OCI registry",
			Remedy: "Name an HTTP repository in the template, or have the operator set --installer builtin.",
		}
	}
	return clusterapi.Survey(ctx, p.Workspace, s)
}

func (p provider) find(ctx context.Context) (*release, error) {
	object, err := kube.Get[providerCluster](ctx, p.Client, p.key())
	if errors.Is(err, kube.ErrNotServed) {
		return nil, nil
	}
	if err != nil || object == nil || !p.Build.Owns(object) {
		return nil, err
	}
	owner, err := clusterapi.Get(ctx, p.Workspace)
	if err != nil {
		return nil, err
	}
	found := &release{chart: object.Spec.HelmRelease.Chart, values: object.Spec.HelmRelease.Values, ran: object.Status.Initialized}
	switch {
	case object.DeletionTimestamp != nil:
		found.state, found.troubles = cluster.Deleting, await.FinalizerTroubles(ProviderKind.Name(), object, "")
		found.abandoned = time.Since(object.DeletionTimestamp.Time) > await.Long
	case owner != nil && owner.GetDeletionTimestamp() != nil:
		// Cluster API is going to delete the VCluster.
		found.state, found.troubles = cluster.Deleting, await.FinalizerTroubles(owner.GetKind(), owner, "")
	case object.failure() != "":
		found.state, found.troubles = cluster.Failed, []await.Trouble{helmTrouble(object, "")}
	default:
		found.troubles = []await.Trouble{idleControllers(p.key(), object)}
	}
	return found, nil
}

func (provider) decideInstall(_ context.Context, s *cluster.Start, _ observation, d *decision) error {
	d.Add(prepareProvider{isNew: d.New, lostService: d.lostService}, act.ApplyToHost{Objects: providerObjects(s.Render, d.values)})
	return nil
}

// prepareProvider clears the way for the provider's objects.
type prepareProvider struct{ isNew, lostService bool }

func (a prepareProvider) Do(ctx context.Context, t cluster.Target) error {
	switch {
	case a.isNew:
		return clusterapi.AwaitDeletion(ctx, t.Workspace)
	case a.lostService:
		return provider{t.Workspace}.restoreService(ctx)
	}
	return nil
}

// awaitUninstall sees through an uninstall that somebody has set the provider to, and deletes no claim itself.
type awaitUninstall struct{}

func (awaitUninstall) Do(ctx context.Context, t cluster.Target) error {
	return provider{t.Workspace}.uninstall(ctx, func(context.Context) error { return nil })
}

func (p provider) logins() []kube.Key { return []kube.Key{p.LoginKey()} }

// awaitInstall waits until the provider has run Helm. A wake needs no run.
func (p provider) awaitInstall(ctx context.Context, s *starter) error {
	var earlier string
	if before := s.decided.before; before != nil && before.state == cluster.Failed {
		earlier = before.troubles[0].Reason
	}
	key, began := p.key(), time.Now()
	view := kube.Watch[providerCluster](s.Watcher, p.Client, key, "")
	defer view.Stop()
	return p.Report.Step("wait", "helm release", func() error {
		return await.Until(ctx, p.Report, s.Watcher, "the vcluster provider to install the chart", func() (await.Progress, error) {
			switch v := view.Get(key.Name); {
			case v.deployed():
				return await.Progress{Done: true}, nil
			case v.failure() != "":
				return await.Progress{Troubles: []await.Trouble{helmTrouble(v, earlier)}}, nil
			case time.Since(began) > await.Long:
				return await.Progress{Troubles: []await.Trouble{idleControllers(key, v)}}, nil
			}
			return await.Progress{}, nil
		})
	})
}

// hurry changes the VCluster, which saves the 5 s until the provider looks again by
// itself and writes the kubeconfig. If the change fails, only those seconds are lost.
func (p provider) hurry(ctx context.Context) {
	nudge := &kube.Object{}
	nudge.SetAnnotations(map[string]string{spec.AnnotationNudge: strconv.FormatInt(time.Now().UnixMilli(), 10)})
	_, _ = p.Client.Patch(ctx, p.key(), nudge, metav1.PatchOptions{})
}

func (provider) announce(context.Context, *starter, []byte) error { return nil }

func (p provider) sleep(ctx context.Context, endPods func(context.Context) error) error {
	if err := p.scaleDownPendingRun(ctx); err != nil {
		return err
	}
	if err := endPods(ctx); err != nil {
		return err
	}
	// While this Secret exists, the provider's one worker (v0.2.2) dials the sleeping cluster
	// every 5 s, for up to 10 s. The control plane writes it again when it wakes.
	return p.Write.Delete(ctx, p.Client, apply.Any, exportedLogin(p.Build.Namespace))
}

// scaleDownPendingRun keeps a Helm run that a failed or cancelled start left pending
// from starting the control plane after the stop.
func (p provider) scaleDownPendingRun(ctx context.Context) error {
	key := p.key()
	before, err := kube.Get[providerCluster](ctx, p.Client, key)
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	if err != nil || before == nil || before.deployed() || before.DeletionTimestamp != nil {
		return err
	}
	values, err := spec.ParseValues(before.Spec.HelmRelease.Values)
	if err != nil {
		return nil //nolint:nilerr // Helm cannot run with such values either.
	}
	values.ScaleToZero()
	if err := p.Write.Patch(ctx, p.Client, map[string]any{"spec": map[string]any{"helmRelease": map[string]any{"values": values.String()}}}, key); err != nil {
		return err
	}
	return p.awaitIdle(ctx)
}

// awaitIdle waits until no Helm run of the provider's is under way or pending.
func (p provider) awaitIdle(ctx context.Context) error {
	key, watcher := p.key(), kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[providerCluster](watcher, p.Client, key, "")
	began := time.Now()
	return await.Until(ctx, p.Report, watcher, "the vcluster provider to finish an earlier Helm run", func() (await.Progress, error) {
		v := view.Get(key.Name)
		// A provider that is away finds the new values when it returns.
		return await.Progress{Done: v == nil || v.DeletionTimestamp != nil || v.deployed() || v.failure() != "" || len(v.Finalizers) == 0 || time.Since(began) > await.Long}, nil
	})
}

func (p provider) uninstall(ctx context.Context, removeData func(context.Context) error) error {
	// The data goes first. The provider cannot be halted, and would leave the claims of an interrupted delete without their cluster.
	if err := p.sleep(ctx, removeData); err != nil {
		return err
	}
	// Cluster API deletes the VCluster, but only one that it has taken up.
	if err := clusterapi.DeleteCluster(ctx, p.Workspace); err != nil {
		return err
	}
	if err := p.DeleteAndAwait(ctx, p.key(), p.Build.Owns); err != nil && !errors.Is(err, kube.ErrNotServed) {
		return err
	}
	return removeData(ctx)
}
