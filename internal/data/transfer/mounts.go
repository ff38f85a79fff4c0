package transfer

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// Mounted returns the mount points and subPaths that pods have in a claim.
func Mounted(pods []*corev1.Pod, claim kube.Key) (keep Keep) {
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, outer := range container.VolumeMounts {
				if kube.HasEnded(pod) || claimOf(pod, outer) != claim {
					continue
				}
				base := pathOf(cmp.Or(outer.SubPath, expand(outer.SubPathExpr, pod, container)))
				if base != "" {
					keep.SubPaths = append(keep.SubPaths, base)
				}
				for _, inner := range container.VolumeMounts {
					if rest, isBelow := strings.CutPrefix(pathOf(inner.MountPath), pathOf(outer.MountPath)+"/"); isBelow {
						keep.MountPoints = append(keep.MountPoints, path.Join("/", base, rest))
					}
				}
			}
		}
	}
	return keep
}

// expand fills in the variables of a subPathExpr that the pod itself gives.
func expand(expression string, pod *corev1.Pod, container corev1.Container) string {
	fields := map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "spec.nodeName": pod.Spec.NodeName}
	for _, variable := range slices.Backward(container.Env) {
		value := variable.Value
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			value = fields[from.FieldRef.FieldPath]
		}
		if value != "" {
			expression = strings.ReplaceAll(expression, "$("+variable.Name+")", value)
		}
	}
	return expression
}
