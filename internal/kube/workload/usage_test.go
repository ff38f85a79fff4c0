package workload_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestRequestsCountWhatIsStillReserved(t *testing.T) {
	asking := func(cpu, memory string) []corev1.Container {
		return []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: spec.Resources("cpu", cpu, "memory", memory)}}}
	}
	pods := []*corev1.Pod{
		{Spec: corev1.PodSpec{Containers: asking("250m", "1Gi"), InitContainers: asking("1", "1Mi")}, Status: corev1.PodStatus{Phase: corev1.PodRunning}},
		{Spec: corev1.PodSpec{Containers: asking("20m", "64Mi")}, Status: corev1.PodStatus{Phase: corev1.PodPending}},
		{Spec: corev1.PodSpec{Containers: asking("8", "8Gi")}, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}},
		{Spec: corev1.PodSpec{Containers: asking("8", "8Gi")}, Status: corev1.PodStatus{Phase: corev1.PodFailed}},
	}
	claim := &corev1.PersistentVolumeClaim{}
	claim.Spec.Resources.Requests = spec.Resources("storage", "5Gi")
	require.Equal(t, workload.Requests{MilliCPU: 1020, MemoryBytes: 1088 << 20, StorageBytes: 10 << 30}, workload.RequestsOf(pods, []*corev1.PersistentVolumeClaim{claim, claim}))
}
