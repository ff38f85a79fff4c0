package workspace

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// addClaims makes a volume of each claim, except for one that the template ties to start_count.
func (a *adopter) addClaims() {
	for _, o := range a.objects {
		claim, ok := o.typed.(*corev1.PersistentVolumeClaim)
		if !ok {
			continue
		}
		if a.isTransient(o.instance.Address) {
			id := spec.Volume{Namespace: a.layout.Abbreviate(claim.Namespace), Name: claim.Name}.ID()
			if _, kept := a.Record.Volume(id); !kept {
				continue
			}
			o.warn("", "Claim keeps its files", "The template now ties the claim to start_count, but this workspace's was made to last, so no stop deletes it.")
		}
		o.taken = true
		a.addVolume(o, "", claim, o.Wait)
	}
}

// addVolume adds a claim that stands in an object below a prefix, which is empty or ends in a dot.
func (a *adopter) addVolume(o *object, prefix string, claim *corev1.PersistentVolumeClaim, wait *spec.Wait) {
	at := volumeArguments{
		name: o.at(prefix + "metadata.name"), size: o.at(prefix + "spec.resources.requests"),
		class: o.at(prefix + "spec.storageClassName"), accessMode: o.at(prefix + "spec.accessModes"),
	}
	size := claim.Spec.Resources.Requests.Storage()
	switch problems := validation.IsDNS1123Subdomain(claim.Name); {
	case len(problems) > 0:
		o.fail(at.name, "Invalid name", "Kubernetes does not accept %q: %s.", claim.Name, problems[0])
	case size.IsZero():
		o.fail(at.size, "Missing size", `A claim needs a size. Write requests = { storage = "10Gi" }.`)
	case len(claim.Spec.AccessModes) == 0:
		o.fail(at.accessMode, "Missing access mode", `A claim needs one. Write access_modes = ["ReadWriteOnce"].`)
	default:
		volume := spec.Volume{
			Address: o.instance.Address, Namespace: a.layout.Abbreviate(claim.Namespace), Name: claim.Name, Written: claim, Wait: wait,
			Size: *size, StorageClass: claims.ClassOf(claim), AccessMode: slices.Min(claim.Spec.AccessModes),
		}
		checkVolume(o.body, at, volume, a.wanted, a.Record)
		a.wanted.Volumes = append(a.wanted.Volumes, volume)
	}
}
