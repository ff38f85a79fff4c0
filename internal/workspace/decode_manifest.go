package workspace

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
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
	objects, err := ParseObjects(b.text("content"))
	if err != nil {
		b.invalid("content", "%v. Mend the YAML, or write it with yamlencode({...}).", err)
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

// ParseObjects reads Kubernetes objects from YAML or JSON documents. It passes
// over empty documents and opens Lists.
func ParseObjects(text string) ([]*unstructured.Unstructured, error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.TrimPrefix(text, "\ufeff"))))
	var objects []*unstructured.Unstructured
	for number := 1; ; number++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		var content any
		if err == nil {
			err = utiljson.Unmarshal(document, &content)
		}
		if err == nil {
			objects, err = appendObjects(objects, content)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

func appendObjects(objects []*unstructured.Unstructured, content any) ([]*unstructured.Unstructured, error) {
	if content == nil {
		return objects, nil
	}
	fields, ok := content.(map[string]any)
	if !ok {
		return nil, errors.New("expected a mapping with apiVersion, kind and metadata")
	}
	object := &unstructured.Unstructured{Object: fields}
	if items, ok := fields["items"].([]any); object.GetKind() == "List" || ok && strings.HasSuffix(object.GetKind(), "List") {
		for i, item := range items {
			var err error
			if objects, err = appendObjects(objects, item); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return objects, nil
	}
	for _, field := range []string{"apiVersion", "kind", "metadata.name"} {
		if value, _, _ := unstructured.NestedString(fields, strings.Split(field, ".")...); value == "" {
			return nil, fmt.Errorf("%s is missing or not a string", field)
		}
	}
	// The accessors would silently drop all labels because of one that is a number.
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(fields, "metadata", field); err != nil {
			return nil, fmt.Errorf("metadata.%s of %s %s must map strings to strings; quote numbers and booleans", field, object.GetKind(), object.GetName())
		}
	}
	return append(objects, object), nil
}
