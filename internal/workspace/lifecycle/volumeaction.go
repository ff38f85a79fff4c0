package lifecycle

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// volumeAction is what a start does about the claim of one of the template's volumes.
type volumeAction string

const (
	// createClaim is for a volume that has no claim.
	createClaim volumeAction = "create"
	// createWhenGone waits for a deletion that somebody else has begun, and then creates the claim.
	createWhenGone volumeAction = "create when gone"

	// replaceLost deletes a claim whose PersistentVolume is gone, and creates it again. No pod could ever use it.
	replaceLost volumeAction = "replace lost"

	// A claim that has storage may hold data, so none of these three deletes it.

	// growClaim grows the claim if the template asks for more, and changes nothing else.
	growClaim volumeAction = "grow"
	// adoptClaim is growClaim, with a note that the claim's class or access mode is not the template's.
	adoptClaim volumeAction = "adopt"
	// refuseClaim fails the start, since the claim's class or access mode is not the template's.
	refuseClaim volumeAction = "refuse"

	// A claim without storage holds nothing. It cannot be corrected, so a wrong one is replaced.

	// keepClaim leaves a claim that is the one that the template asks for.
	keepClaim volumeAction = "keep"
	// keepIfDefaultClass is for a claim with a class, when the template names none. That class
	// is either the cluster's default or one that an earlier template named, and only the cluster can tell.
	keepIfDefaultClass volumeAction = "keep if default class"
	// replaceClaim deletes the claim and creates it again.
	replaceClaim volumeAction = "replace"
)

// volumeState is what a start finds of one volume.
type volumeState struct {
	// claim is the one in the workspace's cluster, and hostCopy a virtual cluster's copy of it. Either may be nil.
	claim, hostCopy *corev1.PersistentVolumeClaim
	// recorded says that the record lists the volume, so it has had storage.
	recorded bool
	// goneFromHost says that the cluster keeps its storage on the host, which had none for this volume when the build began.
	goneFromHost bool
	// missingVolume names the PersistentVolume that the claim asks for in vain, if any.
	missingVolume string
	// startedBefore says that a start has completed, so the owner may have made the claim.
	startedBefore bool
}

// lost says that the volume once had files, and that somebody has deleted them.
func (v volumeState) lost() bool {
	return v.recorded && (v.claim == nil || v.claim.DeletionTimestamp != nil || v.goneFromHost || v.missingVolume != "")
}

// actionFor decides how to get from this state to the volume that the template asks for.
func (v volumeState) actionFor(wanted spec.Volume) volumeAction {
	switch {
	case v.claim == nil:
		return createClaim
	case v.claim.DeletionTimestamp != nil:
		return createWhenGone
	case v.recorded && v.missingVolume != "":
		return replaceLost
	}
	matches := claims.Matches(v.claim, wanted)
	if isBound(v.claim, v.hostCopy) {
		switch {
		case matches || v.recorded: // The plan has already checked a recorded volume against the template.
			return growClaim
		case v.startedBefore:
			return adoptClaim
		}
		return refuseClaim
	}
	switch {
	case !matches || !v.claim.Spec.Resources.Requests.Storage().Equal(wanted.Size):
		return replaceClaim
	case claims.ClassOf(v.claim) == wanted.StorageClass:
		return keepClaim
	}
	return keepIfDefaultClass
}

// isBound says whether a claim has storage. hostCopy, which may be nil, gets it before the claim shows it.
func isBound(claim, hostCopy *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" || claim.Status.Phase == corev1.ClaimBound || hostCopy != nil && hostCopy.Spec.VolumeName != ""
}
