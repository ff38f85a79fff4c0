package capi

import (
	"context"
	"fmt"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func (c capiCluster) Predict(ctx context.Context, s *cluster.DryStart) (predicted cluster.Prediction, err error) {
	if err := c.Survey(ctx, s.Start); err != nil {
		return predicted, err
	}
	key := clusterapi.Key(c.Workspace, s.Spec.Cluster.ClusterAPI.Version)
	var live *kube.Object
	if c.Existed && !s.Discarded {
		if live, err = c.Client.Get(ctx, key); err != nil {
			return predicted, err
		}
	}
	if mustCreate(live) {
		s.BeginCluster(&c.Store.Record)
		predicted.Changes = []report.Change{{Action: report.Create, Object: key.String()}}
		return predicted, nil
	}
	if err := c.Build.CheckOwns(key, live); err != nil {
		return predicted, err
	}
	running, _ := live.Object["spec"].(map[string]any)
	if reason := upgrade(running, s.Spec.Cluster.ClusterAPI.Spec); reason != "" {
		predicted.Changes = []report.Change{{Action: report.Restart, Object: "the control plane", Reason: reason}}
	}
	if predicted.Connection, err = c.Connect(ctx); err == nil {
		predicted.Claims, err = c.Claims(ctx, predicted.Connection)
	}
	// Such a cluster is often in reach of the provisioner alone.
	if predicted.ClaimsUnknown = err != nil; predicted.ClaimsUnknown {
		c.Report.Warnf("The cluster's API server could not be read, so its volumes were checked against the record alone: %v", await.Explain(err))
	}
	return predicted, nil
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
