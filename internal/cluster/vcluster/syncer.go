package vcluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// PodSecurity implements [cluster.Syncer]. vcluster is given the same level as its host namespace.
func (c *virtual) PodSecurity(ctx context.Context) (string, error) {
	namespace, err := c.Client.Get(ctx, kube.Namespaces.Key("", c.Build.Namespace))
	if err != nil || namespace == nil {
		return "", err
	}
	return namespace.GetLabels()[spec.LabelPodSecurity], nil
}

// CheckShutdown fails if vcluster has not passed the agents' deletion on to the host, where they run.
func (c *virtual) CheckShutdown(ctx context.Context) error {
	copies, err := kube.List[corev1.Pod](ctx, c.Client, kube.Pods.Key(c.Build.Namespace, ""), spec.LabelPod)
	if err != nil {
		return err
	}
	for _, pod := range copies {
		if slices.Contains(c.AgentNamespaces(), pod.Annotations[claims.AnnotationInnerNamespace]) && pod.DeletionTimestamp != nil {
			return nil
		}
	}
	return &report.Failure{Cause: report.Blocked, Object: "The control plane in " + c.Build.Namespace, Reason: "it does not pass the end of the agent's pod on to the host, or does not learn of it"}
}

// annotationInnerUID holds the id of the object that vcluster has made a copy of.
const annotationInnerUID = "vcluster.loft.sh/object-uid"

// CopiedPods implements [cluster.Syncer].
func (c *virtual) CopiedPods(ctx context.Context) (map[types.UID]bool, error) {
	copies, err := kube.List[corev1.Pod](ctx, c.Client, kube.Pods.Key(c.Build.Namespace, ""), spec.LabelSynced+"="+spec.ClusterName)
	copied := map[types.UID]bool{}
	for _, pod := range copies {
		if pod.DeletionTimestamp == nil {
			copied[types.UID(pod.Annotations[annotationInnerUID])] = true
		}
	}
	return copied, err
}
