package render

import (
	"testing"

	"github.com/stretchr/testify/require"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestAClusterHasOneDefaultClass(t *testing.T) {
	class := func(name string, created int64, isDefault string) *storagev1.StorageClass {
		return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
			Name: name, CreationTimestamp: metav1.Unix(created, 0), Annotations: map[string]string{kube.DefaultClassAnnotation: isDefault},
		}}
	}
	for name, c := range map[string]struct {
		host         []*storagev1.StorageClass
		chosen, want string
	}{
		"the newer of two, as on the host": {[]*storagev1.StorageClass{class("a", 1, "true"), class("b", 2, "true")}, "", "b"},
		"the only one":                     {[]*storagev1.StorageClass{class("a", 1, "")}, "", "a"},
		"the operator's":                   {[]*storagev1.StorageClass{class("a", 1, "true"), class("b", 2, "")}, "b", "b"},
	} {
		r := Renderer{Spec: &spec.Spec{Cluster: spec.Cluster{StorageClass: c.chosen, VCluster: spec.VCluster{StorageClasses: true}}}, Site: Site{StorageClasses: c.host}}
		var defaults []string
		for _, copied := range r.Classes() {
			if copied.GetAnnotations()[kube.DefaultClassAnnotation] == "true" {
				defaults = append(defaults, copied.GetName())
			}
		}
		require.Equal(t, []string{c.want}, defaults, name)
	}
}
