package vcluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// providerCluster is what the provisioner reads of the provider's object.
type providerCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		HelmRelease struct {
			Chart  spec.Chart `json:"chart"`
			Values string     `json:"values"`
		} `json:"helmRelease"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64                  `json:"observedGeneration"`
		Initialized        bool                   `json:"initialized"`
		Phase              string                 `json:"phase"`
		Message            string                 `json:"message"`
		Conditions         []clusterapi.Condition `json:"conditions"`
	} `json:"status"`
}

// failure returns Helm's error, if its last run failed.
func (v *providerCluster) failure() string {
	if v == nil || v.Status.Phase != "Failed" {
		return ""
	}
	return v.Status.Message
}

// deployed says that Helm has installed the spec that the object now has.
func (v *providerCluster) deployed() bool {
	return v != nil && v.Status.ObservedGeneration == v.Generation && v.failure() == ""
}

// helmTrouble explains a failed Helm run. earlier is the failure from before this build's change.
func helmTrouble(v *providerCluster, earlier string) await.Trouble {
	t := await.NewTrouble(report.Helm, kube.Describe("VCluster", v), v.failure(), correctValues, 0)
	switch {
	case await.ContainsAny(t.Reason, "dial tcp", "timeout", "deadline exceeded", "connection reset", "eof", "in progress", "too many requests", "service unavailable", "bad gateway"):
		t.Remedy, t.Patience = "Check that the vcluster provider can reach the chart's repository.", await.Long
	case t.Reason == earlier:
		// The provider may not have come round to the change yet.
		t.Patience = await.Long
	}
	return t
}

// idleControllers says which controller has left a VCluster alone.
func idleControllers(key kube.Key, v *providerCluster) await.Trouble {
	if v != nil && len(v.OwnerReferences) == 0 {
		return await.NewTrouble(report.Blocked, key.String(), "Cluster API has not taken it up",
			"The operator should check that Cluster API's controller runs; `provisionerd doctor` does.", await.Forever)
	}
	return await.NewTrouble(report.Blocked, key.String(), "the vcluster provider has not acted on it",
		"The operator should check that the provider's controller runs; `provisionerd doctor` does.", await.Forever)
}
