package claims

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestVolumesAreRecoveredFromTheirClaims(t *testing.T) {
	size := resource.MustParse("2Gi")
	found := onHost("coder/default coder/named coder/delivered coder/owners coder/empty:pending app/other data-workspace-0")
	asked := map[string]string{"default": "", "named": "fast", "empty": "", "other": ""}
	for _, claim := range found {
		claim.Object.Spec.StorageClassName = new("fast")
		claim.Object.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		claim.Object.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
		if class, ok := asked[claim.Name]; ok {
			claim.Object.Annotations[spec.AnnotationStorageClass] = class
		}
	}
	delivered := []spec.Volume{{Name: "delivered", Size: resource.MustParse("1Gi"), AccessMode: corev1.ReadWriteOnce}, {Name: "deleted"}}

	require.Equal(t, []spec.Volume{
		{Name: "default", Size: size, AccessMode: corev1.ReadWriteOnce},
		{Name: "named", Size: size, AccessMode: corev1.ReadWriteOnce, StorageClass: "fast"},
		{Name: "delivered", Size: size, AccessMode: corev1.ReadWriteOnce},
		{Namespace: "app", Name: "other", Size: size, AccessMode: corev1.ReadWriteOnce},
	}, found.Volumes(spec.Layout{}, delivered))
}
