package helmchart

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// MarkInstalled gives an object the label and the annotations by which Helm knows it as part of a release.
func MarkInstalled(object metav1.Object, namespace, release string) {
	object.SetLabels(spec.Overlay(object.GetLabels(), map[string]string{spec.LabelManagedBy: "Helm"}))
	object.SetAnnotations(spec.Overlay(object.GetAnnotations(), map[string]string{"meta.helm.sh/release-namespace": namespace, "meta.helm.sh/release-name": release}))
}
