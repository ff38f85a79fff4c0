package vcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const correctValues = "Correct the chart or values in the template's vcluster block."

func describeChart(chart spec.Chart) string {
	return "Chart " + chart.String()
}

func (b builtIn) hostVersion(ctx context.Context) (string, error) {
	text, err := b.Client.Version(ctx)
	if err != nil {
		return "", err
	}
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return "", fmt.Errorf("read the management cluster's version: %w", err)
	}
	return fmt.Sprintf("%d.%d", parsed.Major(), parsed.Minor()), nil
}

// render fills in a release's objects, and gets its chart unless it has that.
func (b builtIn) render(ctx context.Context, r *storedRelease) (err error) {
	failure := &report.Failure{Cause: report.Helm, Object: describeChart(r.Chart)}
	if len(r.archive) == 0 {
		r.archive, err = b.Host.Options.Charts.Get(ctx, r.Chart, func(err error) {
			b.Report.TellOperatorf("The chart could not be cached, so the next new workspace downloads it again: %v. Set --chart-cache.", err)
		})
		failure.Remedy = "Check the chart in the template's vcluster block, and that the provisioner can reach the repository and has its login and CA; see docs/clusters.md."
	}
	if err == nil {
		r.Objects, err = helmchart.Render(ctx, r.archive, helmchart.Release{Name: spec.ClusterName, Namespace: b.Build.Namespace, Values: r.Values, KubeVersion: r.HostVersion + ".0"})
		failure.Remedy = correctValues
	}
	if err != nil {
		failure.Reason, failure.Err = err.Error(), err
		return failure
	}
	for _, object := range r.Objects {
		object.SetLabels(spec.Overlay(object.GetLabels(), map[string]string{spec.LabelWorkspaceID: b.Build.LabelID()}))
	}
	return b.place(ctx, r.Objects)
}

// place gives the workspace's namespace to the objects that need one and name none, as Helm does.
func (b builtIn) place(ctx context.Context, objects []*kube.Object) error {
	for _, object := range objects {
		resource, err := b.Client.Discover(ctx, object.GroupVersionKind())
		if err != nil {
			return err
		}
		namespace := ""
		if resource.Namespaced {
			namespace = cmp.Or(object.GetNamespace(), b.Build.Namespace)
		}
		object.SetNamespace(namespace)
	}
	return nil
}

// dryRun asks the API server whether it would accept every object.
func (b builtIn) dryRun(ctx context.Context, r *storedRelease) error {
	refusals, _ := kube.InParallel(ctx, r.Objects, func(ctx context.Context, object *kube.Object) (*report.Failure, error) {
		_, err := b.Client.Apply(ctx, object, metav1.DryRunAll)
		return explainRefusal(err, kube.KeyOf(object), b.Build.Namespace), nil
	})
	if refusal := cmp.Or(refusals...); refusal != nil {
		return refusal
	}
	return nil
}

// explainRefusal returns nil unless a dry run shows that an object of the chart cannot be applied.
func explainRefusal(err error, key kube.Key, namespace string) *report.Failure {
	// A binding's role is not found, since that was only a dry run too.
	if err == nil || apierrors.IsNotFound(err) && strings.HasSuffix(key.Kind, "RoleBinding") {
		return nil
	}
	failure, explained := errors.AsType[*report.Failure](await.Explain(err))
	switch {
	case !explained:
		return &report.Failure{Cause: report.Helm, Reason: err.Error(), Err: err}
	case apierrors.IsForbidden(err) && key.Namespace != namespace:
		failure.Cause = report.Permission
		failure.Reason = "the chart's values ask for this object outside the workspace's namespace, and the operator has not allowed that (" + failure.Reason + ")"
		failure.Remedy = "Remove the value that needs it, such as sync.fromHost.storageClasses, or have the operator grant the rights; see docs/clusters.md."
	case apierrors.IsInvalid(err):
		failure.Cause, failure.Remedy = report.Helm, correctValues
	}
	return failure
}

// renderShared is for a preview. It renders a release for a cluster with the zero id, so that one slow run of Helm serves
// all workspaces whose values differ only in their id. It returns copies with this workspace's names.
func (b builtIn) renderShared(ctx context.Context, wanted *storedRelease, renders *cluster.Renders) ([]*kube.Object, error) {
	own, zero := b.Build.ClusterID, uuid.Nil.String()
	key := cluster.RenderKey{Chart: wanted.Chart, Values: strings.ReplaceAll(wanted.Values, own, zero), Host: b.Build.Host, HostVersion: wanted.HostVersion}
	shared, err := renders.Get(ctx, key, func(ctx context.Context) ([]*kube.Object, error) {
		anyone, build := *b.Workspace, *b.Build
		anyone.Build, build.ClusterID, build.Namespace = &build, zero, strings.ReplaceAll(build.Namespace, own, zero)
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
