package cluster

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// State is how a workspace's cluster stands between builds.
type State string

// The states, which docs/operations.md describes.
const (
	Running  State = "running"
	Starting State = "starting"
	Asleep   State = "asleep"
	Failed   State = "failed"
	Absent   State = "absent"
	Deleting State = "deleting"
	Unknown  State = "unknown"
)

// Tenant is a [Cluster] that takes a share of nodes and storage which others use too.
type Tenant interface {
	// Requests returns what the workspace has reserved now.
	Requests(context.Context) (workload.Requests, error)
}

// RequestsIn adds up the pods and claims of a namespace.
func RequestsIn(ctx context.Context, client *kube.Client, namespace string) (workload.Requests, error) {
	pods, podsErr := kube.List[corev1.Pod](ctx, client, kube.Pods.Key(namespace, ""), "")
	claims, claimsErr := kube.List[corev1.PersistentVolumeClaim](ctx, client, kube.Claims.Key(namespace, ""), "")
	return workload.RequestsOf(pods, claims), errors.Join(podsErr, claimsErr)
}
