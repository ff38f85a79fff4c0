package capi

import (
	"context"
	"fmt"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/act"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// decideStart works from the workspace's Cluster, which is nil if there is none.
func decideStart(s *cluster.Start, live *kube.Object) (d cluster.Decision) {
	objects := Kind{}.ClusterObjects(s.Render)
	key := kube.KeyOf(objects[len(objects)-1])
	if d.New = live == nil || live.GetDeletionTimestamp() != nil; d.New {
		if live != nil {
			d.Add(awaitDeletion{})
		}
		d.Change(report.Create, key.String(), "")
		d.Add(cluster.Tell("Creating "+key.String()), cluster.Amend(s.BeginCluster))
	} else {
		d.Refusal = s.Render.Build.CheckOwns(key, live)
		running, _ := live.Object["spec"].(map[string]any)
		if reason := upgrade(running, s.Spec.Cluster.ClusterAPI.Spec); reason != "" {
			d.Change(report.Restart, "the control plane", reason)
		}
	}
	d.Add(act.ApplyToHost{Objects: objects})
	return d
}

// awaitDeletion sees through the deletion of a Cluster that somebody has begun.
type awaitDeletion struct{}

func (awaitDeletion) Do(ctx context.Context, t cluster.Target) error {
	return clusterapi.AwaitDeletion(ctx, t.Workspace)
}

// upgrade describes a change of Kubernetes between two specs of a Cluster, or returns "".
// What else replaces a control plane's machines is for its provider to decide.
func upgrade(running, wanted spec.Values) string {
	version := func(of spec.Values) string {
		text, _ := of.Get("topology.version").(string)
		return strings.TrimPrefix(text, "v") // Cluster API adds the v.
	}
	if from, to := version(running), version(wanted); from != to && from != "" && to != "" {
		return fmt.Sprintf("Kubernetes goes from %s to %s", from, to)
	}
	return ""
}
