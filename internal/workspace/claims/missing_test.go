package claims

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyAClaimThatNamesAVolumeInVainHasLostIt(t *testing.T) {
	t.Parallel()
	require.Empty(t, MissingVolume(nil))
	for name, c := range map[string]struct {
		volume, bound string
		phase         corev1.PersistentVolumeClaimPhase
		want          string
	}{
		"new":                        {"", "", corev1.ClaimPending, ""},
		"bound, before its status":   {"pv", "yes", corev1.ClaimPending, ""},
		"bound":                      {"pv", "yes", corev1.ClaimBound, ""},
		"made again after its end":   {"pv", "", corev1.ClaimPending, "pv"},
		"its volume has disappeared": {"pv", "yes", corev1.ClaimLost, "pv"},
	} {
		require.Equal(t, c.want, MissingVolume(&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{annotationBound: c.bound}},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: c.volume},
			Status:     corev1.PersistentVolumeClaimStatus{Phase: c.phase},
		}), name)
	}
}
