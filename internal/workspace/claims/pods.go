package claims

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// DescribePod names a pod as the workspace's owner knows it, also if it is vcluster's copy on the host.
func DescribePod(pod *corev1.Pod) string {
	if name := pod.Annotations[annotationInnerName]; IsSynced(pod) && name != "" {
		return kube.Pods.Key(pod.Annotations[AnnotationInnerNamespace], name).String()
	}
	return kube.Describe("Pod", pod)
}
