package vcluster

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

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
