package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Requests is what some pods and claims have reserved.
type Requests struct {
	MilliCPU     int64 `json:"cpu_millicores"`
	MemoryBytes  int64 `json:"memory_bytes"`
	StorageBytes int64 `json:"storage_bytes"`
}

// RequestsOf adds up live pods and claims as a ResourceQuota does: a pod that has ended counts for nothing.
func RequestsOf(pods []*corev1.Pod, claims []*corev1.PersistentVolumeClaim) (sum Requests) {
	for _, pod := range pods {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
			sum = sum.Plus(Requests{MilliCPU: requests.Cpu().ScaledValue(resource.Milli), MemoryBytes: requests.Memory().Value()})
		}
	}
	for _, claim := range claims {
		sum.StorageBytes += claim.Spec.Resources.Requests.Storage().Value()
	}
	return sum
}

// Plus returns the sum of two.
func (r Requests) Plus(other Requests) Requests {
	return Requests{r.MilliCPU + other.MilliCPU, r.MemoryBytes + other.MemoryBytes, r.StorageBytes + other.StorageBytes}
}
