package render

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

// InnerNamespace returns the namespace of the pods and volumes.
func (r Renderer) InnerNamespace() *unstructured.Unstructured {
	if r.Build.Kind.Confined() && r.Spec.Cluster.Isolation.PodSecurity != "" {
		return r.confinedNamespace(r.Build.InnerNamespace())
	}
	return kube.FromTyped("v1", "Namespace", &corev1.Namespace{ObjectMeta: r.meta("", r.Build.InnerNamespace())})
}

// Claim returns a volume's PersistentVolumeClaim.
func (r Renderer) Claim(volume spec.Volume) *unstructured.Unstructured {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: r.meta(r.Build.InnerNamespace(), volume.Name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{volume.AccessMode},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: volume.Size}},
	}}
	claim.Labels[spec.LabelVolume] = volume.Name
	if volume.StorageClass != "" {
		claim.Spec.StorageClassName = &volume.StorageClass
	}
	return kube.FromTyped("v1", "PersistentVolumeClaim", claim)
}

// Agents returns the objects that run the pods. Each can be replaced whole,
// which is how a ClusterResourceSet updates.
func (r Renderer) Agents() []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, pod := range r.Spec.Pods {
		meta := func(namespace, name string) metav1.ObjectMeta {
			meta := r.meta(namespace, name)
			meta.Labels[spec.LabelPod] = pod.Name
			meta.Annotations = map[string]string{spec.AnnotationBuild: r.Build.ID}
			return meta
		}
		secret := &corev1.Secret{ObjectMeta: meta(r.Build.InnerNamespace(), pod.SecretName), Type: corev1.SecretTypeOpaque, Data: map[string][]byte{}}
		for name, value := range pod.Env {
			secret.Data[name] = []byte(value)
		}
		objects = append(objects,
			kube.FromTyped("v1", "Secret", secret),
			kube.FromTyped("v1", "ServiceAccount", &corev1.ServiceAccount{ObjectMeta: meta(r.Build.InnerNamespace(), pod.Name)}),
		)
		if pod.ClusterAdmin {
			objects = append(objects, r.adminBinding(meta("", "coder-pod-"+pod.Name), r.Build.InnerNamespace(), pod.Name))
		}
		objects = append(objects, kube.FromTyped("apps/v1", "Deployment", &appsv1.Deployment{
			ObjectMeta: meta(r.Build.InnerNamespace(), pod.Name),
			Spec: appsv1.DeploymentSpec{
				Replicas:             new(int32(1)),
				RevisionHistoryLimit: new(int32(0)),
				// Recreate never runs two agents at once. Unlike a StatefulSet, a Deployment recovers from a bad image.
				Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
				Selector: &metav1.LabelSelector{MatchLabels: map[string]string{spec.LabelPod: pod.Name}},
				Template: r.withCoderAliases(pod.Template),
			},
		}))
	}
	return objects
}

// StoppedAgents returns what a stop leaves of [Renderer.Agents]: Deployments
// with no replicas, and no token.
func (r Renderer) StoppedAgents(running []*unstructured.Unstructured) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, object := range running {
		if object.GetKind() == "Secret" {
			continue
		}
		object = object.DeepCopy()
		object.SetAnnotations(map[string]string{spec.AnnotationBuild: r.Build.ID})
		if spec, ok := object.Object["spec"].(map[string]any); ok {
			spec["replicas"] = int64(0)
		}
		objects = append(objects, object)
	}
	return objects
}
