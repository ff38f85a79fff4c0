package render

import (
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Classes returns the management cluster's StorageClasses and IngressClass as a vcluster shows them.
// A vcluster passes on only the name of a class, so the copies need none of the operator's parameters.
func (r Renderer) Classes() (objects []*kube.Object) {
	for _, class := range r.Site.StorageClasses {
		meta := r.meta("", class.Name)
		meta.Labels[spec.LabelClass] = "true"
		if kube.IsDefaultClass(class) {
			meta.Annotations = map[string]string{kube.DefaultClassAnnotation: "true"}
		}
		objects = append(objects, kube.FromTyped("storage.k8s.io/v1", "StorageClass", &storagev1.StorageClass{
			ObjectMeta: meta, Provisioner: class.Provisioner, ReclaimPolicy: class.ReclaimPolicy,
			VolumeBindingMode: class.VolumeBindingMode, AllowVolumeExpansion: class.AllowVolumeExpansion,
		}))
	}
	if published := r.Spec.Cluster.Ingresses; published != nil {
		meta := r.meta("", published.Class)
		meta.Labels[spec.LabelClass] = "true"
		meta.Annotations = map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}
		objects = append(objects, kube.FromTyped("networking.k8s.io/v1", "IngressClass", &networkingv1.IngressClass{
			ObjectMeta: meta, Spec: networkingv1.IngressClassSpec{Controller: "provisionerd/management-cluster"},
		}))
	}
	return objects
}
