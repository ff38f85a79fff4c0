package vcluster

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
)

// Where a vcluster runs its DNS, without which the agent cannot find Coder.
const (
	dnsNamespace  = "kube-system"
	dnsLabel      = "k8s-app"
	dnsLabelValue = "vcluster-kube-dns"
)

// missingSystemObject returns one of the objects that the agent or the kubeconfig
// needs and that the owner has deleted, or "". A control plane makes them each time it starts.
func (s *starter) missingSystemObject(ctx context.Context) (string, error) {
	keys := []kube.Key{kube.ClusterRoles.Key("", "cluster-admin")}
	if s.Spec.Cluster.VCluster.Values.DeploysDNS() {
		keys = append(keys, kube.Deployments.Key(dnsNamespace, "coredns"), kube.Services.Key(dnsNamespace, "kube-dns"))
	}
	live, err := kube.GetAll(ctx, s.inner.Client, keys)
	if err != nil {
		return "", err
	}
	for i, object := range live {
		if object == nil {
			return keys[i].String(), nil
		}
		if replicas, found, _ := unstructured.NestedInt64(object.Object, "spec", "replicas"); found && replicas == 0 {
			return keys[i].String(), nil
		}
	}
	return "", nil
}

// bringUpControlPlane wakes the control plane. One that was already running is restarted if it lacks its own objects.
func (s *starter) bringUpControlPlane(ctx context.Context) error {
	wasRunning, err := s.wakeControlPlane(ctx)
	if err != nil || !wasRunning || !s.OwnerHasAccess() {
		return err
	}
	missing, err := s.missingSystemObject(ctx)
	if err != nil || missing == "" {
		return err
	}
	s.Report.Note(missing, "it was deleted or scaled to zero, so the control plane was restarted to restore it", "")
	s.inner.Close()
	if err := s.Write.Delete(ctx, s.Client, apply.Any, kube.Pods.Key(s.Build.Namespace, controlPlanePod)); err != nil {
		return err
	}
	_, err = s.wakeControlPlane(ctx)
	return err
}
