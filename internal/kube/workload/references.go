package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Reference is an object of a pod's namespace that the pod names.
type Reference struct {
	// Kind is Secret, ConfigMap, ServiceAccount or PersistentVolumeClaim.
	Kind, Name string
	// Optional says that the pod runs without it.
	Optional bool
}

// References returns what a pod names, apart from its pull secrets and the default service account.
func References(pod *corev1.PodSpec) (refs []Reference) {
	add := func(kind, name string, optional *bool) {
		if ref := (Reference{kind, name, ptr.Deref(optional, false)}); name != "" && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	if pod.ServiceAccountName != "default" {
		add("ServiceAccount", pod.ServiceAccountName, nil)
	}
	for _, container := range containers(pod) {
		for _, env := range container.Env {
			from := ptr.Deref(env.ValueFrom, corev1.EnvVarSource{})
			if ref := from.SecretKeyRef; ref != nil {
				add("Secret", ref.Name, ref.Optional)
			}
			if ref := from.ConfigMapKeyRef; ref != nil {
				add("ConfigMap", ref.Name, ref.Optional)
			}
		}
		for _, from := range container.EnvFrom {
			if ref := from.SecretRef; ref != nil {
				add("Secret", ref.Name, ref.Optional)
			}
			if ref := from.ConfigMapRef; ref != nil {
				add("ConfigMap", ref.Name, ref.Optional)
			}
		}
	}
	for _, volume := range pod.Volumes {
		switch {
		case volume.Secret != nil:
			add("Secret", volume.Secret.SecretName, volume.Secret.Optional)
		case volume.ConfigMap != nil:
			add("ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Optional)
		case volume.PersistentVolumeClaim != nil:
			add("PersistentVolumeClaim", volume.PersistentVolumeClaim.ClaimName, nil)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if ref := source.Secret; ref != nil {
					add("Secret", ref.Name, ref.Optional)
				}
				if ref := source.ConfigMap; ref != nil {
					add("ConfigMap", ref.Name, ref.Optional)
				}
			}
		}
	}
	return refs
}

// Mounts says whether a pod has a claim among its volumes.
func Mounts(pod *corev1.PodSpec, claim string) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
	})
}
