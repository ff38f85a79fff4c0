package instant

import (
	"context"
	"errors"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/coder-vcluster/provisionerd/e2e/internal/loop"
)

// Pretend reports, until ctx ends, that every pod of a real API server runs, every claim is bound and every
// load balancer has an address. It runs nothing, so it is safe for anybody's template.
func Pretend(ctx context.Context, client kubernetes.Interface) {
	core, watched := client.CoreV1(), informers.NewSharedInformerFactory(client, 0).Core().V1()
	pods, claims, services := watched.Pods().Informer(), watched.PersistentVolumeClaims().Informer(), watched.Services().Informer()
	loop.New().Run(ctx, slog.New(slog.DiscardHandler), func(ctx context.Context) (err error) {
		note := func(_ any, failed error) { err = errors.Join(err, failed) }
		for _, pod := range loop.List[*corev1.Pod](pods) {
			if pod.DeletionTimestamp != nil {
				note(nil, core.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
			} else if pod.Status.Phase == corev1.PodPending {
				note(core.Pods(pod.Namespace).UpdateStatus(ctx, started(pod.DeepCopy()), metav1.UpdateOptions{}))
			}
		}
		for _, claim := range loop.List[*corev1.PersistentVolumeClaim](claims) {
			if claim = claim.DeepCopy(); claim.Status.Phase != corev1.ClaimBound {
				claim.Status.Phase = corev1.ClaimBound
				note(core.PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{}))
			}
		}
		for _, service := range loop.List[*corev1.Service](services) {
			if service = service.DeepCopy(); service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Status.LoadBalancer.Ingress) == 0 {
				service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "balancer.example.com"}}
				note(core.Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{}))
			}
		}
		return err
	}, pods, claims, services)
}

// started lets a Job's pod succeed, and any other run.
func started(pod *corev1.Pod) *corev1.Pod {
	if controller := metav1.GetControllerOf(pod); controller != nil && controller.Kind == "Job" {
		pod.Status.Phase = corev1.PodSucceeded
		return pod
	}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(1, 0)}}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	return pod
}
