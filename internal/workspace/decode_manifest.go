package workspace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// decodeManifest adds a manifest to the spec.
func decodeManifest(b body, spec *Spec, layout Layout, policy Policy) {
	manifest := Manifest{Address: b.instance.Address, Target: choice(b, "target", TargetCluster, TargetHost), Namespace: cmp.Or(b.text("namespace"), "default")}
	if only := layout.onlyNamespace(manifest.Target); only != "" {
		if manifest.Namespace = only; cmp.Or(b.text("namespace"), only) != only {
			b.invalid("namespace", "These objects go into the namespace %s, and no other. Remove this argument.", only)
		}
	}
	b.valid("namespace", manifest.Namespace, validation.IsDNS1123Label(manifest.Namespace))
	if manifest.Target == TargetHost && layout.Kind == KindImported {
		b.invalid("target", "An imported cluster has no management cluster. Remove this argument.")
	}
	if manifest.Git = decodeGit(b.block("git"), manifest.Target, layout.Kind); (manifest.Git == nil) == b.get("content").IsNull() {
		b.fail("content", "Invalid workspace_manifest", "Give either content or a git block.")
	}
	objects, err := b.reader("content").Objects([]byte(b.text("content")))
	if err != nil {
		b.unreadable("content", err, "Mend the YAML, or write it with yamlencode({...}).")
	}
	for _, object := range objects {
		if manifest.Target == TargetHost {
			checkHostObject(b, object, layout, policy)
		}
	}
	spec.Manifests = append(spec.Manifests, manifest)
	if err := spec.Fill(len(spec.Manifests)-1, objects, layout); err != nil {
		b.invalid("content", "%v.", err)
	}
}

// onlyNamespace returns the namespace that a target's objects cannot leave, if there is one.
func (l Layout) onlyNamespace(target Target) string {
	switch {
	case target == TargetHost:
		return l.Namespace
	case l.Kind.Confined():
		return l.InnerNamespace()
	}
	return ""
}

// Fill gives a manifest its objects, and marks them as the workspace's.
func (s *Spec) Fill(index int, objects []*unstructured.Unstructured, layout Layout) error {
	manifest := &s.Manifests[index]
	if s.declared == nil {
		s.declared = map[Ref]string{}
	}
	for _, object := range objects {
		what := object.GetKind() + " " + object.GetName()
		ref := RefTo(manifest.Target, object).Identity()
		ref.Namespace = cmp.Or(ref.Namespace, manifest.Namespace)
		if only := layout.onlyNamespace(manifest.Target); only != "" && ref.Namespace != only {
			return fmt.Errorf("%s names the namespace %q, but cannot leave the workspace's own. Remove metadata.namespace", what, ref.Namespace)
		}
		if other, ok := s.declared[ref]; ok {
			return fmt.Errorf("%s is also declared by %s. Remove one of them", what, other)
		}
		s.declared[ref] = manifest.Address
		// These come along with `kubectl get -o yaml`, and make an apply fail.
		for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		object.SetLabels(overlay(object.GetLabels(), map[string]string{LabelWorkspaceID: layout.WorkspaceID}))
	}
	manifest.Objects = objects
	return nil
}

func checkHostObject(b body, object *unstructured.Unstructured, layout Layout, policy Policy) {
	if kind := object.GroupVersionKind().GroupKind().String(); !slices.Contains(policy.HostKinds, kind) {
		b.invalid("content", "The operator does not allow %s on the host. Use one of %q, or ask for it to be added to --host-kinds.", kind, policy.HostKinds)
	}
	name := object.GetName()
	if layout.Shared() && !strings.Contains(name, layout.WorkspaceID) {
		b.invalid("content", "Other workspaces share the namespace %s. Put workspace_cluster.NAME.name into the name of %s %s.", layout.Namespace, object.GetKind(), name)
	}
	reserved := []string{layout.HostName(AgentSet), layout.HostName(StorageSet), layout.HostName(RecordSecret)}
	if layout.Kind == KindVCluster {
		reserved = append(reserved, ClusterName, KubeconfigSecret, ExposeName, pullSecretName, controlPlanePolicy)
	}
	if slices.Contains(reserved, name) || strings.HasPrefix(name, layout.HostName(StorageSet)+"-") {
		b.invalid("content", "The provisioner uses the name %q on the host. Give the %s another.", name, object.GetKind())
	}
}

// Defines says whether one of the objects is a CRD that serves a kind.
func Defines(objects []*unstructured.Unstructured, kind schema.GroupVersionKind) bool {
	return slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		name, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
		return group == kind.Group && name == kind.Kind
	})
}

// ParseObjects reads objects that the provisioner has stored.
func ParseObjects(text string) ([]*unstructured.Unstructured, error) {
	return document.Reader{}.Objects([]byte(text))
}
