package spec

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// Fingerprint tells whether something that runs would be restarted, and for which arguments.
type Fingerprint struct {
	Revision string `json:"revision"`
	// Arguments holds a digest of each argument that goes into the revision.
	Arguments map[string]string `json:"arguments"`
}

// Fingerprints returns the fingerprints of the control plane and of each pod, by their block's address.
func (s *Spec) Fingerprints() map[string]Fingerprint {
	cluster := s.Cluster
	domain := ""
	if cluster.Expose != nil {
		domain = cluster.Expose.Domain
	}
	arguments := map[string]string{
		"vcluster": Digest(cluster.VCluster), "registry_mirror": Digest(cluster.RegistryMirror), "expose": Digest(domain),
		"isolation": Digest(cluster.Isolation.PodSecurity), "image_pull_secret": Digest(cluster.HasPullSecrets()),
	}
	prints := map[string]Fingerprint{cluster.Address: {Digest(arguments), arguments}}
	for _, pod := range s.Pods {
		prints[pod.Address] = Fingerprint{pod.Template.Annotations[AnnotationRevision], pod.Arguments}
	}
	return prints
}

// Digest returns a short hash of a value's JSON. Digests are stored, so the method must not change.
func Digest[T any](value T) string {
	sum := sha256.Sum256(document.Must(json.Marshal(value)))
	return hex.EncodeToString(sum[:5])
}
