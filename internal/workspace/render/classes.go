package render

import (
	"cmp"

	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Classes returns the management cluster's StorageClasses and IngressClass as a vcluster shows them.
// A vcluster passes on only the name of a class, so the copies need none of the operator's parameters.
func (r Renderer) Classes() (objects []*kube.Object) {
	own := r.StorageClass()
	chosen := cmp.Or(own, kube.DefaultClass(r.Site.StorageClasses))
	for _, class := range r.Site.StorageClasses {
		// The cluster needs a default of its own to give the owner's claims another class than the host would.
		if !r.Spec.Cluster.VCluster.StorageClasses && class.Name != own {
			continue
		}
		meta := r.meta("", class.Name)
		meta.Labels[spec.LabelClass] = "true"
		if class.Name == chosen {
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

// StorageClass returns the class of new claims that name none, or "" to leave that to the cluster.
// Where the host has no default, the only class will do, or else one that the template has chosen for a volume.
func (r Renderer) StorageClass() string {
	switch classes := r.Site.StorageClasses; {
	case r.Spec.Cluster.StorageClass != "" || len(classes) == 0 || kube.DefaultClass(classes) != "":
		return r.Spec.Cluster.StorageClass
	case len(classes) == 1:
		return classes[0].Name
	}
	for _, volume := range r.Spec.Volumes {
		if volume.StorageClass != "" {
			return volume.StorageClass
		}
	}
	return ""
}
