package vcluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// decideInstall renders the chart, unless the stored release is the one that the start asks for.
func (b builtIn) decideInstall(ctx context.Context, s *cluster.Start, seen observation, d *decision) (err error) {
	fromProvider := b.Existed && seen.record.Installer != spec.InstallerBuiltIn
	var last *storedRelease
	if d.before != nil {
		// A takeover that was interrupted has stored a release beside the provider's.
		if last = d.before.stored; fromProvider {
			last, err = b.load(ctx)
		}
	}
	next := &storedRelease{Chart: s.Spec.Cluster.VCluster.Chart, Values: d.values}
	if err == nil {
		next.HostVersion, err = b.hostVersion(ctx)
	}
	switch {
	case err != nil:
		return err
	case last != nil && !fromProvider && last.Chart == next.Chart && last.Values == next.Values && last.HostVersion == next.HostVersion:
		if last.Deleting {
			d.Add(storeRelease{storedRelease: last})
		}
		d.Add(applyRelease{last})
		return nil
	case last != nil && last.Chart == next.Chart:
		next.archive = last.archive
	}
	if s.Renders != nil {
		next.Objects, err = b.renderShared(ctx, next, s.Renders)
	} else {
		err = b.render(ctx, next)
	}
	if err == nil {
		d.decideRelease(seen, last, next, fromProvider)
	}
	return err
}

// decideRelease replaces the last release, which may be nil, with one that has just been rendered.
func (d *decision) decideRelease(seen observation, last, next *storedRelease, fromProvider bool) {
	if d.before != nil {
		d.Refusal = checkStorage(seen.controlPlane, next.Objects)
	}
	if last != nil {
		next.Stale, next.TakingOver = staleAmong(last.refs(), next.Objects), last.TakingOver
	}
	for _, ref := range next.Stale {
		d.Change(report.Prune, apply.KeyOfRef(ref).String()+" on the host", "the chart no longer makes it")
	}
	d.Add(storeRelease{next, fromProvider}, applyRelease{next})
}

// storeRelease stores the release that a start is about to apply. One that the API server would refuse is not stored, and has changed nothing.
type storeRelease struct {
	*storedRelease
	fromProvider bool
}

func (a storeRelease) Do(ctx context.Context, t cluster.Target) error {
	b := builtIn{t.Workspace}
	if err := despiteNewQuota(ctx, func() error { return b.dryRun(ctx, a.storedRelease) }); err != nil {
		return err
	}
	if a.Deleting = false; a.fromProvider {
		installed, err := b.providersObjects(ctx)
		if err != nil {
			return err
		}
		a.Stale, a.TakingOver = staleAmong(append(a.Stale, installed...), a.Objects), true
	}
	return b.store(ctx, a.storedRelease)
}

// checkStorage refuses objects that change the volumes of the control plane's StatefulSet, which may be nil.
func checkStorage(live *appsv1.StatefulSet, objects []*kube.Object) error {
	for _, object := range objects {
		if live == nil || object.GetKind() != kube.StatefulSets.Name() || object.GetName() != live.Name {
			continue
		}
		wanted, err := kube.As[appsv1.StatefulSet](object)
		if err != nil {
			return &report.Failure{Cause: report.Helm, Reason: err.Error(), Err: err, Remedy: correctValues}
		}
		if from, to := live.Spec.VolumeClaimTemplates, wanted.Spec.VolumeClaimTemplates; !slices.EqualFunc(from, to, sameStorage) {
			return &report.Failure{
				Cause: report.Helm, Object: kube.KeyOf(object).String(), Remedy: correctValues,
				Reason: fmt.Sprintf("Kubernetes lets no StatefulSet change its volumes, and the chart's values change them from %s to %s", describeStorage(from), describeStorage(to)),
			}
		}
	}
	return nil
}

func sameStorage(a, b corev1.PersistentVolumeClaim) bool {
	return a.Name == b.Name && claims.ClassOf(&a) == claims.ClassOf(&b) && slices.Equal(a.Spec.AccessModes, b.Spec.AccessModes) &&
		a.Spec.Resources.Requests.Storage().Equal(*b.Spec.Resources.Requests.Storage())
}

func describeStorage(templates []corev1.PersistentVolumeClaim) string {
	var parts []string
	for _, claim := range templates {
		parts = append(parts, fmt.Sprintf("%s (%s, class %s, %s)", claim.Name, claim.Spec.Resources.Requests.Storage(), cmp.Or(claims.ClassOf(&claim), "(default)"), claim.Spec.AccessModes))
	}
	return cmp.Or(strings.Join(parts, " and "), "none")
}
