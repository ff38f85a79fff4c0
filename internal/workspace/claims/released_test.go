package claims

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichReleasedVolumesStayAndHowTheyAreFreed(t *testing.T) {
	t.Parallel()
	const retain, remove = corev1.PersistentVolumeReclaimRetain, corev1.PersistentVolumeReclaimDelete
	for name, c := range map[string]struct {
		policy      corev1.PersistentVolumeReclaimPolicy
		phase       corev1.PersistentVolumePhase
		provisioner string
		advice      string
	}{
		"retained":                 {retain, corev1.VolumeReleased, "disks.example.com", "kubectl patch pv disk"},
		"not yet seen as released": {retain, corev1.VolumeBound, "disks.example.com", "kubectl patch pv disk"},
		"made by hand":             {retain, corev1.VolumeReleased, "", "by hand"},
		"its deletion has failed":  {remove, corev1.VolumeFailed, "disks.example.com", "kubectl describe pv disk"},
		"on its way out":           {remove, corev1.VolumeReleased, "disks.example.com", ""},
	} {
		volume := Released{&corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "disk", Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": c.provisioner}},
			Spec:       corev1.PersistentVolumeSpec{PersistentVolumeReclaimPolicy: c.policy, ClaimRef: &corev1.ObjectReference{Name: "home"}},
			Status:     corev1.PersistentVolumeStatus{Phase: c.phase},
		}}
		require.Equal(t, c.advice != "", volume.Stays(), name)
		if volume.Stays() {
			require.Contains(t, volume.Advice(), c.advice, name)
		}
	}
}
