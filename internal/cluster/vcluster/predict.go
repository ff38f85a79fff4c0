package vcluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// futureAddress stands in for that of a load balancer that the start would make.
const futureAddress = "load-balancer.invalid"

// Predict reads the host alone. It could not ask a sleeping cluster, and a port forward needs more than the right to read.
func (c *virtual) Predict(ctx context.Context, dry *cluster.DryStart) (predicted cluster.Prediction, err error) {
	s := &starter{virtual: c, Start: dry.Start}
	s.checkHostVersion(ctx)
	if err := s.surveyAPIs(ctx); err != nil {
		return predicted, err
	}
	if err := s.readLoadBalancer(ctx); err != nil {
		return predicted, err
	}
	var held claims.Inventory
	if c.Existed && !dry.Discarded {
		if s.before, err = c.installer().find(ctx); err != nil {
			return predicted, err
		}
		if held, err = c.Claims(ctx, nil); err != nil {
			return predicted, err
		}
	}
	c.Store.Record.Deleting = c.Store.Record.Deleting || s.deleteWasInterrupted()
	if !s.reviewInterruptedReset(held) {
		c.Store.Record.Reset = nil
	}
	if s.reviewDeletion(held) {
		held = held.Where(func(claim claims.Claim) bool { return claim.Object.Name != providersClaim })
	}
	if _, err := s.reviewLeftovers(held); err != nil {
		return predicted, err
	}
	if err := s.chooseValues(ctx); err != nil {
		return predicted, err
	}
	predicted.Claims = s.host.Before

	wanted := release{chart: s.Spec.Cluster.VCluster.Chart, values: s.values}
	const object = "the control plane"
	if s.running && s.lostService {
		predicted.Changes = []report.Change{{Action: report.Restart, Object: object, Reason: "its Service was deleted"}}
	}
	switch {
	case s.before == nil:
		predicted.Changes = []report.Change{{Action: report.Create, Object: object}}
		if len(s.host.Before.WithData()) == 0 {
			s.BeginCluster(&c.Store.Record)
		}
	case s.before.chart == wanted.chart && s.before.values == wanted.values:
		return predicted, nil
	default:
		// The defaults that a control plane gets when it starts anyway are no reason of their own.
		if reason := restartReason(*s.before, release{chart: wanted.chart, values: valuesFor(s.Render, s.before)}); reason != "" {
			predicted.Changes = []report.Change{{Action: report.Restart, Object: object, Reason: reason}}
		}
	}
	pruned, err := s.predictChart(ctx, wanted, dry.Renders)
	predicted.Changes = append(predicted.Changes, pruned...)
	return predicted, err
}

func (s *starter) readLoadBalancer(ctx context.Context) error {
	if !s.needsLoadBalancerAddress() {
		return nil
	}
	if s.Render.Site.LoadBalancerAddress = futureAddress; !s.Existed {
		return nil
	}
	service, err := kube.Get[corev1.Service](ctx, s.Client, kube.Services.Key(s.Build.Namespace, spec.ExposeName))
	if service != nil {
		s.Render.Site.LoadBalancerAddress = cmp.Or(loadBalancerAddress(service), futureAddress)
	}
	return err
}

// restartReason says how two releases differ, or returns "". Any difference restarts the control
// plane, since the chart puts a hash of its values on the pod. It names values, and quotes none.
func restartReason(before, wanted release) string {
	// Values that do not parse differ in every path.
	old, _ := spec.ParseValues(before.values)
	next, _ := spec.ParseValues(wanted.values)
	var reasons []string
	paths := changedPaths("", old, next)
	if from, to := record.ControlPlaneOf(before.chart, old).KubernetesVersion, record.ControlPlaneOf(wanted.chart, next).KubernetesVersion; from != to && from != "" {
		reasons = append(reasons, fmt.Sprintf("Kubernetes goes from %s to %s", from, to))
		paths = slices.DeleteFunc(paths, func(path string) bool { return path == versionPath })
	}
	// The same version from another repository gives the same objects.
	if from, to := before.chart, wanted.chart; from.Name != to.Name || from.Version != to.Version {
		reasons = append(reasons, fmt.Sprintf("the chart goes from %s %s to %s %s", from.Name, from.Version, to.Name, to.Version))
	}
	if more := len(paths) - report.MaxNamed; more > 0 {
		paths = append(paths[:report.MaxNamed], fmt.Sprintf("and %d more", more))
	}
	if len(paths) > 0 {
		reasons = append(reasons, "the Helm values change at "+strings.Join(paths, ", "))
	}
	return strings.Join(reasons, "; ")
}

// changedPaths lists the dotted paths at which two trees of values differ, in order.
func changedPaths(prefix string, old, next map[string]any) (paths []string) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(next))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		before, had := old[key]
		after, has := next[key]
		if had == has && reflect.DeepEqual(before, after) {
			continue
		}
		oldTree, _ := before.(map[string]any)
		nextTree, _ := after.(map[string]any)
		below := changedPaths(prefix+key+".", oldTree, nextTree)
		if len(below) == 0 {
			below = []string{prefix + key}
		}
		paths = append(paths, below...)
	}
	return paths
}
