package harness

import (
	"bytes"
	"compress/gzip"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// HelmValues returns the values of the workspace's vcluster from where its installer keeps them: in the provider's
// VCluster, or in the built-in installer's Secret. It fails if there are none, so that no test searches an empty text.
func (w *Workspace) HelmValues(t T) string {
	t.Helper()
	var release struct{ Values string }
	if vclusters := w.Objects(t, VClusters); len(vclusters) > 0 {
		var err error
		release.Values, _, err = unstructured.NestedString(vclusters[0].Object, "spec", "helmRelease", "values")
		must(t, err)
	} else {
		secret, err := w.env.Host.CoreV1().Secrets(w.Namespace).Get(t.Context(), "provisionerd-release", metav1.GetOptions{})
		must(t, err)
		unpacked, err := gzip.NewReader(bytes.NewReader(secret.Data["release.json.gz"]))
		must(t, err)
		must(t, json.NewDecoder(unpacked).Decode(&release))
	}
	if release.Values == "" {
		t.Fatalf("the workspace %s has no Helm values where its installer keeps them", w.Name)
	}
	return release.Values
}
