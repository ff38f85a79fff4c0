package workspace

import (
	"encoding/base64"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Imported returns all that the owner of an imported cluster must apply to it.
func (r Renderer) Imported() []*unstructured.Unstructured {
	objects := []*unstructured.Unstructured{r.InnerNamespace()}
	for _, volume := range r.Spec.Volumes {
		objects = append(objects, r.Claim(volume))
	}
	return slices.Concat(objects, r.Spec.ManifestObjects(TargetCluster), r.Agents())
}

// ImportCommand returns one line for a shell. Encoded, no text in it can mean anything to that shell.
func (r Renderer) ImportCommand() string {
	// The command stays the same from build to build, so that its owner can tell when to run it again.
	r.Build.ID = "import"
	return "echo " + base64.StdEncoding.EncodeToString(encodePayload(r.Imported())) +
		" | base64 -d | kubectl apply --server-side --force-conflicts -f -"
}
