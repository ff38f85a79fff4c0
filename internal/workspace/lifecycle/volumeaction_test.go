package lifecycle

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

type claimChange func(*corev1.PersistentVolumeClaim)

// homeClaim returns coder/home, of 2Gi, with no class and no storage, after some changes.
func homeClaim(changes ...claimChange) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "coder", Name: "home"}}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim.Spec.Resources.Requests = spec.Resources("storage", "2Gi")
	for _, change := range changes {
		change(claim)
	}
	return claim
}

func bound(c *corev1.PersistentVolumeClaim)       { c.Spec.VolumeName = "volume" }
func phaseBound(c *corev1.PersistentVolumeClaim)  { c.Status.Phase = corev1.ClaimBound }
func deleting(c *corev1.PersistentVolumeClaim)    { c.DeletionTimestamp = new(metav1.Now()) }
func slowClass(c *corev1.PersistentVolumeClaim)   { c.Spec.StorageClassName = new("slow") }
func manyWriters(c *corev1.PersistentVolumeClaim) { c.Spec.AccessModes[0] = corev1.ReadWriteMany }
func larger(c *corev1.PersistentVolumeClaim) {
	c.Spec.Resources.Requests = spec.Resources("storage", "3Gi")
}

func TestOnlyAClaimWithoutStorageIsReplaced(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		state volumeState
		// class is the one that the template names.
		class string
		want  volumeAction
	}{
		"no claim":      {want: createClaim},
		"being deleted": {state: volumeState{claim: homeClaim(bound, deleting)}, want: createWhenGone},

		"bound":                                   {state: volumeState{claim: homeClaim(bound)}, want: growClaim},
		"bound, and larger":                       {state: volumeState{claim: homeClaim(bound, larger)}, want: growClaim},
		"bound by its phase alone":                {state: volumeState{claim: homeClaim(phaseBound, larger)}, want: growClaim},
		"bound on the host alone":                 {state: volumeState{claim: homeClaim(larger), hostCopy: homeClaim(bound)}, want: growClaim},
		"bound in a class that the cluster chose": {state: volumeState{claim: homeClaim(bound, slowClass)}, want: growClaim},
		"bound in another class":                  {state: volumeState{claim: homeClaim(bound, slowClass)}, class: "fast", want: refuseClaim},
		"bound with another access mode":          {state: volumeState{claim: homeClaim(bound, manyWriters)}, want: refuseClaim},
		"the owner's, with another access mode":   {state: volumeState{claim: homeClaim(bound, manyWriters), startedBefore: true}, want: adoptClaim},
		"adopted by an earlier start":             {state: volumeState{claim: homeClaim(bound, manyWriters), startedBefore: true, recorded: true}, want: growClaim},

		"pending":                                    {state: volumeState{claim: homeClaim()}, want: keepClaim},
		"pending in the template's class":            {state: volumeState{claim: homeClaim(slowClass)}, class: "slow", want: keepClaim},
		"pending in a class that is not named":       {state: volumeState{claim: homeClaim(slowClass)}, want: keepIfDefaultClass},
		"pending in another class":                   {state: volumeState{claim: homeClaim(slowClass)}, class: "fast", want: replaceClaim},
		"pending with another access mode":           {state: volumeState{claim: homeClaim(manyWriters)}, want: replaceClaim},
		"pending with another size, on the host too": {state: volumeState{claim: homeClaim(larger), hostCopy: homeClaim(larger)}, want: replaceClaim},
	} {
		wanted := spec.Volume{Name: "home", Size: resource.MustParse("2048Mi"), StorageClass: c.class, AccessMode: corev1.ReadWriteOnce}
		require.Equal(t, c.want, c.state.actionFor(wanted), name)
	}
}

func TestOnlyAVolumeThatHadStorageCanBeLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		state volumeState
		want  bool
	}{
		"new":                 {volumeState{goneFromHost: true}, false},
		"in place":            {volumeState{recorded: true, claim: homeClaim(bound)}, false},
		"deleted":             {volumeState{recorded: true}, true},
		"being deleted":       {volumeState{recorded: true, claim: homeClaim(bound, deleting)}, true},
		"deleted on the host": {volumeState{recorded: true, claim: homeClaim(bound), goneFromHost: true}, true},
	} {
		require.Equal(t, c.want, c.state.lost(), name)
	}
}
