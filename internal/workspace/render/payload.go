package render

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Payload returns the Secret from which a ClusterResourceSet delivers objects.
func (r Renderer) Payload(name string, objects ...*unstructured.Unstructured) *unstructured.Unstructured {
	return kube.FromTyped("v1", "Secret", &corev1.Secret{
		ObjectMeta: r.HostMeta(name),
		Type:       addonsv1.ClusterResourceSetSecretType,
		Data:       map[string][]byte{spec.PayloadKey: EncodePayload(objects)},
	})
}

// PayloadHash returns the hash that a ClusterResourceSetBinding shows for the
// payload of these objects.
func PayloadHash(objects []*unstructured.Unstructured) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(EncodePayload(objects)))
}

// EncodePayload returns objects as one YAML text.
func EncodePayload(objects []*unstructured.Unstructured) []byte {
	// Cluster API (1.14) fails on a payload of fewer than 32 bytes.
	documents := [][]byte{[]byte("# Written by provisionerd for one workspace.\n")}
	for _, object := range objects {
		documents = append(documents, document.Must(document.YAML(object.Object)))
	}
	return bytes.Join(documents, []byte("---\n"))
}
