package cluster

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/scrub"
	"github.com/coder-vcluster/provisionerd/internal/template/check"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Listing returns YAML for people to read: the objects after a "start", "stop"
// or "destroy". charts holds the objects of each release whose chart could be had, by its address. Secrets are masked.
func Listing(kind Kind, r render.Renderer, charts map[string][]*unstructured.Unstructured, transition string, secrets *scrub.Scrubber) string {
	if transition == "destroy" && r.Build.Managed() {
		return "# A delete leaves none of the template's objects.\n"
	}
	var host []*unstructured.Unstructured
	if r.Build.Namespace == r.Build.OwnNamespace() {
		host = append(host, r.Namespace())
	}
	host = slices.Concat(host, kind.HostObjects(r), placed(r.Spec, spec.TargetHost))
	inner := slices.Concat([]*unstructured.Unstructured{r.InnerNamespace()}, r.Prerequisites(), kind.InnerObjects(r))
	for _, volume := range r.Spec.Volumes {
		inner = append(inner, r.Claim(volume))
	}
	transient := r.Spec.TransientObjects()
	for _, object := range placed(r.Spec, spec.TargetCluster) {
		if transition == "start" || !slices.ContainsFunc(transient, spec.RefTo(spec.TargetCluster, object).Matches) {
			inner = append(inner, object)
		}
	}

	switch {
	case transition == "start" || !r.Build.Managed():
		host, inner = append(host, kind.ClusterObjects(r)...), append(inner, r.Agents()...)
	case r.Spec.Cluster.OnStop == spec.Delete:
		inner = nil
	default:
		host, inner = append(host, kind.ClusterObjects(r)...), append(inner, r.StoppedAgents(r.Agents())...)
	}
	var documents []string
	for _, object := range host {
		documents = append(documents, "# In the management cluster\n"+readable(object, secrets))
	}
	for _, object := range inner {
		documents = append(documents, "# In the workspace's cluster\n"+readable(object, secrets))
	}
	for _, copied := range r.Spec.Shared {
		documents = append(documents, fmt.Sprintf("# A start copies %s into the namespace %s.\n", copied.From, copied.Namespace))
	}
	for _, release := range r.Spec.Releases {
		if transition != "start" && release.Transient {
			continue
		}
		objects, rendered := charts[release.Address]
		if !rendered {
			documents = append(documents, fmt.Sprintf("# %s, of the chart %s, is not listed.\n", release.ReleaseName, release.Source.Name))
		}
		for _, object := range objects {
			documents = append(documents, fmt.Sprintf("# In the workspace's cluster, by %s\n%s", release.Address, readable(object, secrets)))
		}
	}
	return strings.Join(documents, "---\n")
}

// placed returns a target's objects in their namespaces, unless their kind is known to have none.
func placed(wanted *spec.Spec, target spec.Target) []*unstructured.Unstructured {
	objects := wanted.ManifestObjects(target)
	for _, object := range objects {
		if check.ScopeOf(object.GroupVersionKind()) == check.ClusterWide {
			object.SetNamespace("")
		}
	}
	return objects
}

func readable(object *unstructured.Unstructured, secrets *scrub.Scrubber) string {
	fields := object.DeepCopy().Object
	if object.GetKind() == "Secret" {
		shown := map[string]any{}
		for _, field := range []string{"data", "stringData"} {
			entries, _ := fields[field].(map[string]any)
			for key, value := range entries {
				shown[key] = secretEntry(object, value)
			}
			delete(fields, field)
		}
		if len(shown) > 0 {
			fields["stringData"] = shown
		}
	}
	return string(document.Must(document.YAML(secrets.Document(fields))))
}

// secretEntry shows a pod's variables, which are in a Secret whether secret or not.
func secretEntry(secret *unstructured.Unstructured, value any) string {
	if secret.Object["type"] == string(addonsv1.ClusterResourceSetSecretType) {
		return "(objects for the workspace's cluster, shown below)"
	}
	encoded, _ := value.(string)
	if text, err := base64.StdEncoding.DecodeString(encoded); err == nil && secret.GetLabels()[spec.LabelPod] != "" {
		return string(text)
	}
	return scrub.Mask
}
