package clusterapi

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// The conditions are those that Cluster API gave on a real cluster.
func TestWhyAResourceSetHasNotDelivered(t *testing.T) {
	t.Parallel()
	const (
		delivered = `{type: ResourcesApplied, status: "True"}`
		// Every cluster that Cluster API has no connection to gets these two. That is one that is starting or asleep, whose
		// values or image are wrong, whose provider is stuck, whose certificate lacks its name, or whose kubeconfig lacks its label.
		internalError = `{type: ResourcesApplied, status: "False", reason: InternalError, message: Please check controller logs for errors}`
		noConnection  = `{type: ResourcesApplied, status: "False", reason: RemoteClusterClientFailed, message: "error getting client: connection to the workload cluster is down"}`

		notApplied = `{type: ResourcesApplied, status: "False", reason: NotApplied, message: Failed to apply ClusterResourceSet resources to Cluster}`
		invalid    = `{type: ResourcesApplied, status: "False", reason: ApplyFailed, message: 'creating object /v1, Kind=ConfigMap x/Bad_Name: ConfigMap "Bad_Name" is invalid'}`
	)
	for name, c := range map[string]struct {
		condition, deprecated string
		cause                 report.Cause
		patience              time.Duration
		reason, remedy        string
	}{
		"not looked at yet":             {},
		"applied":                       {condition: delivered, deprecated: delivered},
		"no connection":                 {internalError, noConnection, report.Unreachable, await.Forever, "cannot reach the cluster: error getting client", "The operator should"},
		"no connection, in v1beta1":     {noConnection, "", report.Unreachable, await.Forever, "cannot reach the cluster", "The operator should"},
		"an invalid object":             {notApplied, invalid, report.Rejected, 2 * await.Short, `"Bad_Name" is invalid`, "Correct the workspace_pod"},
		"an invalid object, in v1beta1": {invalid, "", report.Rejected, 2 * await.Short, `"Bad_Name" is invalid`, "Correct the workspace_pod"},
	} {
		t.Run(name, func(t *testing.T) {
			var set resourceSet
			require.NoError(t, yaml.Unmarshal([]byte(
				"{metadata: {name: agent}, status: {conditions: ["+c.condition+"], deprecated: {v1beta1: {conditions: ["+c.deprecated+"]}}}}"), &set))
			troubles := resourceSetTroubles(&set)
			if c.cause == "" {
				require.Empty(t, troubles)
				return
			}
			require.Len(t, troubles, 1)
			require.Equal(t, "ClusterResourceSet agent", troubles[0].Object)
			require.Equal(t, c.cause, troubles[0].Cause)
			require.Equal(t, c.patience, troubles[0].Patience)
			require.Contains(t, troubles[0].Reason, c.reason)
			require.Contains(t, troubles[0].Remedy, c.remedy)
		})
	}
	require.Empty(t, resourceSetTroubles(nil))
}

func TestABindingTellsWhichPayloadsOfOneSetWereApplied(t *testing.T) {
	t.Parallel()
	const storage = "{clusterResourceSetName: storage, resources: [{hash: volume, applied: true}]}, "
	for name, c := range map[string]struct {
		bindings string
		want     map[string]bool
	}{
		"never connected":  {"{clusterResourceSetName: agent}", map[string]bool{}},
		"only another set": {storage, map[string]bool{}},
		"applied":          {storage + "{clusterResourceSetName: agent, resources: [{hash: a, applied: true}]}", map[string]bool{"a": true}},
		"rejected":         {storage + "{clusterResourceSetName: agent, resources: [{hash: a, applied: false}]}", map[string]bool{"a": false}},
		"no outcome":       {"{clusterResourceSetName: agent, resources: [{hash: a}]}", map[string]bool{"a": false}},
	} {
		var binding addonsv1.ClusterResourceSetBinding
		require.NoError(t, yaml.Unmarshal([]byte("spec: {bindings: ["+c.bindings+"]}"), &binding))
		got := map[string]bool{}
		for _, attempt := range attempts(&binding, "agent") {
			got[attempt.Hash] = applied(attempt)
		}
		require.Equal(t, c.want, got, name)
	}
	require.Empty(t, attempts(nil, "agent"))
}
