package claims

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

const persistentVolumes kube.Kind = "v1 PersistentVolume"

// Released is a PersistentVolume whose claim has been deleted.
type Released struct{ *corev1.PersistentVolume }

// ListReleased returns the volumes that have had a claim, and that chosen accepts as those whose claim is gone.
func ListReleased(ctx context.Context, client *kube.Client, chosen func(*corev1.PersistentVolume) bool) (released []Released, err error) {
	err = kube.Each(ctx, client, persistentVolumes.Key("", ""), func(volume *corev1.PersistentVolume) {
		// A reference without a UID reserves the volume for a claim that is yet to come.
		if volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != "" && chosen(volume) {
			released = append(released, Released{volume})
		}
	})
	return released, err
}

// Stays says that Kubernetes is not going to delete the volume.
func (r Released) Stays() bool {
	return r.Status.Phase == corev1.VolumeFailed || r.retained() && r.DeletionTimestamp == nil
}

func (r Released) retained() bool {
	return r.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// Advice says why a volume stays, and how to free it. Deleting the object alone would leave its disk behind.
func (r Released) Advice() string {
	what := fmt.Sprintf("PersistentVolume %s (%s) remains with the files of the deleted claim %s", r.Name, r.Spec.Capacity.Storage(), r.Spec.ClaimRef.Name)
	switch {
	case !r.retained():
		return fmt.Sprintf("%s, since Kubernetes has failed to delete it. The operator sees why with: kubectl describe pv %s", what, r.Name)
	case r.Annotations["pv.kubernetes.io/provisioned-by"] == "":
		return what + ", since its reclaim policy is Retain. No provisioner made it, so the operator must free its storage by hand."
	}
	return fmt.Sprintf(`%s, since its reclaim policy is Retain. To destroy it, the operator runs: kubectl patch pv %s -p '{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}'`, what, r.Name)
}

// Free has Kubernetes delete the volume with its files.
func (r Released) Free(ctx context.Context, client *kube.Client) error {
	patch := &kube.Object{Object: map[string]any{"spec": map[string]any{"persistentVolumeReclaimPolicy": string(corev1.PersistentVolumeReclaimDelete)}}}
	_, err := client.Patch(ctx, persistentVolumes.Key("", r.Name), patch, metav1.PatchOptions{})
	return err
}
