package capi

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// status is what the provisioner reads of a Cluster, in either API version.
type status struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		ObservedGeneration int64                  `json:"observedGeneration"`
		Conditions         []clusterapi.Condition `json:"conditions"`
	} `json:"status"`
}

// progress says whether the Cluster is available, and if not, why. It ignores the phase,
// which some providers leave at Provisioning for ever.
func (c *status) progress() await.Progress {
	if c == nil {
		return await.Progress{}
	}
	object := kube.Describe("Cluster", c)
	if c.Status.ObservedGeneration < c.Generation && len(c.Status.Conditions) == 0 {
		return await.Progress{Troubles: []await.Trouble{await.NewTrouble(report.Blocked, object, "Cluster API has not taken it up",
			"The operator should check that Cluster API's controller runs; `provisionerd doctor` does.", await.Forever)}}
	}
	var now await.Progress
	for _, condition := range c.Status.Conditions {
		// v1beta1 has Ready in place of Available.
		summary, isTrue := condition.Type == "Available" || condition.Type == "Ready", condition.Status == string(metav1.ConditionTrue)
		switch reason := condition.Reason + ": " + condition.Message; {
		case summary && isTrue:
			now.Done = c.Status.ObservedGeneration >= c.Generation
		case summary:
			now.Troubles = append(now.Troubles, await.NewTrouble(report.Blocked, object, reason, "Check the provider's objects; `clusterctl describe cluster` shows them.", await.Forever))
		case condition.Type == "TopologyReconciled" && !isTrue && strings.HasSuffix(condition.Reason, "ReconcileFailed"):
			now.Troubles = slices.Insert(now.Troubles, 0, await.NewTrouble(report.Rejected, object, reason, "Correct the cluster_api block's spec, or its ClusterClass.", await.Long))
		}
	}
	now.Done = now.Done && len(now.Troubles) == 0
	return now
}
