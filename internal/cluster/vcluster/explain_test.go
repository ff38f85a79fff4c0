package vcluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

const refusedValues = "error installing / upgrading vcluster: error executing helm upgrade: Release \"a\" does not exist. Installing it now.\n" +
	"Error: values don't meet the specifications of the schema(s) in the following chart(s):\nvcluster:\n- at '': additional properties 'syncer' not allowed\n\n"

func providerClusterIn(phase string, generation, observed int64, message string) *providerCluster {
	v := &providerCluster{ObjectMeta: metav1.ObjectMeta{Name: "a", Generation: generation}}
	v.Status.Phase, v.Status.ObservedGeneration, v.Status.Message = phase, observed, message
	return v
}

// The states are those that the provider reported on a real cluster.
func TestWhetherTheProviderHasRunHelm(t *testing.T) {
	t.Parallel()
	const noOwner = "no controller owner reference found"
	for name, c := range map[string]struct {
		object   *providerCluster
		deployed bool
		failure  string
	}{
		"not in the watch yet": {},
		"just created":         {object: providerClusterIn("", 1, 0, "")},
		// Helm has done its part. What is wrong with a pod shows on the pod.
		"starting, or with an image that cannot be pulled": {object: providerClusterIn("Pending", 1, 1, ""), deployed: true},
		"ready": {object: providerClusterIn("Deployed", 1, 1, ""), deployed: true},
		"ready, with a payload that was rejected": {object: providerClusterIn("Deployed", 2, 2, ""), deployed: true},
		"ready, but Cluster API cannot connect":   {object: providerClusterIn("Deployed", 3, 3, ""), deployed: true},
		"changed since the last run":              {object: providerClusterIn("Deployed", 2, 1, "")},
		"asleep":                                  {object: providerClusterIn("Pending", 5, 5, ""), deployed: true},
		"values that the chart refuses":           {object: providerClusterIn("Failed", 1, 0, refusedValues), failure: refusedValues},
		"the provider cannot patch the Cluster":   {object: providerClusterIn("Failed", 2, 1, noOwner), failure: noOwner},
	} {
		require.Equal(t, c.deployed, c.object.deployed(), name)
		require.Equal(t, c.failure, c.object.failure(), name)
	}
}

func TestOnlyANewRefusalByHelmEndsTheBuildAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		message, earlier, remedy string
		patience                 time.Duration
	}{
		"values that the chart refuses": {refusedValues, "", correctValues, 0},
		"after another failure":         {refusedValues, "chart not found", correctValues, 0},
		"left from the last build":      {refusedValues, refusedValues, correctValues, await.Long},
		"the repository is down":        {"dial tcp: connection refused", "", "can reach the chart's repository", await.Long},
		"the download broke off":        {"unexpected EOF", "", "can reach the chart's repository", await.Long},
	} {
		trouble := helmTrouble(providerClusterIn("Failed", 1, 0, c.message), c.earlier)
		require.Equal(t, report.Helm, trouble.Cause, name)
		require.Equal(t, c.message, trouble.Reason, name)
		require.Contains(t, trouble.Remedy, c.remedy, name)
		require.Equal(t, c.patience, trouble.Patience, name)
	}
}

func TestAnUntouchedVClusterNamesTheControllerThatIsDue(t *testing.T) {
	t.Parallel()
	key, object := ProviderKind.Key("host", "a"), providerClusterIn("", 1, 0, "")
	require.Equal(t, "Cluster API has not taken it up", idleControllers(key, object).Reason)
	object.OwnerReferences = []metav1.OwnerReference{{Kind: "Cluster", Name: "a"}}
	require.Equal(t, "the vcluster provider has not acted on it", idleControllers(key, object).Reason)
}
