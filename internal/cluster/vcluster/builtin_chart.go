package vcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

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

// prepare returns the release that this start is to apply, and stores it if it is a new one.
// A release that the API server would refuse is not stored, and has changed nothing.
func (b builtIn) prepare(ctx context.Context, s *starter) (*storedRelease, error) {
	last, err := b.load(ctx)
	if err != nil {
		return nil, err
	}
	hostVersion, err := b.hostVersion(ctx)
	if err != nil {
		return nil, err
	}
	next := &storedRelease{Chart: s.Spec.Cluster.VCluster.Chart, Values: s.values, HostVersion: hostVersion}
	fromProvider := b.Existed && b.Store.Record.Installer != spec.InstallerBuiltIn
	var earlier []spec.Ref
	if last != nil {
		if !fromProvider && last.Chart == next.Chart && last.Values == next.Values && last.HostVersion == next.HostVersion {
			if !last.Deleting {
				return last, nil
			}
			last.Deleting = false
			return last, b.store(ctx, last)
		}
		if earlier, next.TakingOver = last.refs(), last.TakingOver; last.Chart == next.Chart {
			next.archive = last.archive
		}
	}
	if err := b.render(ctx, next); err != nil {
		return nil, err
	}
	if err := despiteNewQuota(ctx, func() error { return b.dryRun(ctx, next) }); err != nil {
		return nil, err
	}
	if fromProvider {
		installed, err := b.providersObjects(ctx)
		if err != nil {
			return nil, err
		}
		earlier, next.TakingOver = append(earlier, installed...), true
	}
	next.Stale = staleAmong(earlier, next.Objects)
	return next, b.store(ctx, next)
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
		object.SetLabels(spec.Overlay(object.GetLabels(), map[string]string{spec.LabelWorkspaceID: b.Build.WorkspaceID}))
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
