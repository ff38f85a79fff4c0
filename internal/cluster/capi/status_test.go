package capi

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

func clusterWith(generation, observed int64, conditions ...clusterapi.Condition) *status {
	c := &status{}
	c.Name, c.Generation, c.Status.ObservedGeneration, c.Status.Conditions = "a", generation, observed, conditions
	return c
}

// The messages are those that Cluster API gave on a real cluster.
func TestAnUnavailableClusterIsExplainedOnceAndWaitedFor(t *testing.T) {
	t.Parallel()
	const (
		notConnected   = "* RemoteConnectionProbe: Remote connection not established yet"
		noControlPlane = "\n* ControlPlaneAvailable: VCluster status.initialization.controlPlaneInitialized is false"
	)
	for name, message := range map[string]string{
		"starting, or with an image that cannot be pulled":                                    notConnected + "\n* InfrastructureReady: Secret \"vc-a\" not found" + noControlPlane,
		"values that the chart refuses":                                                       notConnected + "\n* InfrastructureReady: VCluster status.initialization.provisioned is false" + noControlPlane,
		"a stuck provider, a certificate without its name, or a kubeconfig without its label": notConnected,
		"asleep": "* RemoteConnectionProbe: Remote connection probe failed, probe last succeeded at 2026-01-02T03:04:05Z",
	} {
		t.Run(name, func(t *testing.T) {
			now := clusterWith(2, 2,
				clusterapi.Condition{Type: "Available", Status: "False", Reason: "NotAvailable", Message: message},
				clusterapi.Condition{Type: "RemoteConnectionProbe", Status: "False", Reason: "ProbeFailed"},
			).progress()
			require.False(t, now.Done)
			require.Len(t, now.Troubles, 1)
			require.ErrorContains(t, &now.Troubles[0], "Cluster a: NotAvailable: "+message)
			require.Equal(t, await.Forever, now.Troubles[0].Patience)
		})
	}
}

func TestAClusterIsDoneWhenItsCurrentSpecIsAvailable(t *testing.T) {
	t.Parallel()
	available := clusterapi.Condition{Type: "Available", Status: "True", Reason: "Available"}
	topology := func(reason string) clusterapi.Condition {
		return clusterapi.Condition{Type: "TopologyReconciled", Status: "False", Reason: reason}
	}
	for name, c := range map[string]struct {
		cluster *status
		done    bool
		causes  []report.Cause
	}{
		"not in the watch yet":           {},
		"not taken up":                   {cluster: clusterWith(1, 0), causes: []report.Cause{report.Blocked}},
		"available":                      {cluster: clusterWith(2, 2, available, clusterapi.Condition{Type: "Paused", Status: "False"}), done: true},
		"ready, in v1beta1":              {cluster: clusterWith(2, 2, clusterapi.Condition{Type: "Ready", Status: "True"}), done: true},
		"available before the change":    {cluster: clusterWith(3, 2, available)},
		"upgrading":                      {cluster: clusterWith(2, 2, available, topology("ClusterUpgrading")), done: true},
		"available, with a bad topology": {cluster: clusterWith(2, 2, available, topology("ReconcileFailed")), causes: []report.Cause{report.Rejected}},
		"a bad topology is told first": {
			cluster: clusterWith(1, 1, clusterapi.Condition{Type: "Ready", Status: "False"}, topology("TopologyReconcileFailed")),
			causes:  []report.Cause{report.Rejected, report.Blocked},
		},
	} {
		now := c.cluster.progress()
		var causes []report.Cause
		for _, trouble := range now.Troubles {
			causes = append(causes, trouble.Cause)
		}
		require.Equal(t, c.done, now.Done, name)
		require.Equal(t, c.causes, causes, name)
	}
}
