package vcluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
)

// predictChart renders a release that has changed. It fails if the chart refuses the values, and returns the objects that the release loses.
func (s *starter) predictChart(ctx context.Context, wanted release, renders *cluster.Renders) ([]report.Change, error) {
	b := builtIn{s.Workspace}
	_, isBuiltIn := s.chosen.(builtIn)
	objects, err := b.renderShared(ctx, wanted, renders)
	if err != nil && !isBuiltIn {
		// The provider's own Helm takes charts that the built-in installer does not.
		s.Report.Warnf("The vcluster provider may fail to install the chart, which could not be rendered here: %v", err)
		return nil, nil
	}
	if err != nil || s.before == nil {
		return nil, err
	}
	for _, object := range objects {
		if object.GetKind() == kube.StatefulSets.Name() {
			if err := s.checkStatefulSet(ctx, object); err != nil {
				return nil, err
			}
		}
	}
	last, err := b.load(ctx)
	if err != nil || last == nil {
		return nil, err
	}
	var changes []report.Change
	for _, ref := range staleAmong(last.refs(), objects) {
		changes = append(changes, report.Change{Action: report.Prune, Object: apply.KeyOfRef(ref).String() + " on the host", Reason: "the chart no longer makes it"})
	}
	return changes, nil
}

// renderShared renders a release for a workspace with the zero id, so that one slow run of Helm serves all
// workspaces whose values differ only in their id. It returns copies with this workspace's names.
func (b builtIn) renderShared(ctx context.Context, wanted release, renders *cluster.Renders) ([]*kube.Object, error) {
	hostVersion, err := b.hostVersion(ctx)
	if err != nil {
		return nil, err
	}
	own, zero := b.Build.WorkspaceID, uuid.Nil.String()
	key := cluster.RenderKey{Chart: wanted.chart, Values: strings.ReplaceAll(wanted.values, own, zero), Host: b.Build.Host, HostVersion: hostVersion}
	shared, err := renders.Get(ctx, key, func(ctx context.Context) ([]*kube.Object, error) {
		anyone, build := *b.Workspace, *b.Build
		anyone.Build, build.WorkspaceID, build.Namespace = &build, zero, strings.ReplaceAll(build.Namespace, own, zero)
		rendered := &storedRelease{Chart: key.Chart, Values: key.Values, HostVersion: key.HostVersion}
		err := builtIn{&anyone}.render(ctx, rendered)
		return rendered.Objects, err
	})
	if err != nil {
		return nil, err
	}
	objects := make([]*kube.Object, len(shared))
	for i, object := range shared {
		objects[i] = object.DeepCopy()
		objects[i].SetName(strings.ReplaceAll(object.GetName(), zero, own))
		objects[i].SetNamespace(strings.ReplaceAll(object.GetNamespace(), zero, own))
	}
	return objects, nil
}

// checkStatefulSet finds the commonest refusal of a start's dry run, which itself needs the right to write.
func (s *starter) checkStatefulSet(ctx context.Context, object *kube.Object) error {
	key := kube.KeyOf(object)
	live, err := kube.Get[appsv1.StatefulSet](ctx, s.Client, key)
	if err != nil || live == nil {
		return err
	}
	wanted, err := kube.As[appsv1.StatefulSet](object)
	if err != nil {
		return &report.Failure{Cause: report.Helm, Reason: err.Error(), Err: err, Remedy: correctValues}
	}
	if from, to := live.Spec.VolumeClaimTemplates, wanted.Spec.VolumeClaimTemplates; !slices.EqualFunc(from, to, sameStorage) {
		return &report.Failure{
			Cause: report.Helm, Object: key.String(), Remedy: correctValues,
			Reason: fmt.Sprintf("Kubernetes lets no StatefulSet change its volumes, and the chart's values change them from %s to %s", describeStorage(from), describeStorage(to)),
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
